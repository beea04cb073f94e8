// Carries on a search that one request has not finished. Each answer is the whole page so far.

const { patchRegion } = await import(document.getElementById("patch").href);

const region = document.getElementById("found");
const further = (list) => list.querySelector("#further")?.getAttribute("href");
// A long search is repeated only after a rest of so many times its length.
const REST = 4;
let restsUntil = 0;

async function read(address) {
  const reply = await fetch(address, { signal: AbortSignal.timeout(10000) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.getElementById("found");
  if (!reply.ok || !fresh) throw new Error(`Status ${reply.status}`);
  return fresh;
}

// A list that is whole stays until the next is whole too.
async function search(address) {
  const began = performance.now();
  const showsSteps = Boolean(further(region));
  restsUntil = Infinity;
  try {
    while (address) {
      if (showsSteps) region.ariaBusy = "true";
      const fresh = await read(address);
      address = further(fresh);
      if (address && !showsSteps) continue;
      patchRegion(region, fresh);
      dispatchEvent(new Event("refreshed"));
    }
    restsUntil = performance.now() + REST * (performance.now() - began);
  } catch {
    // The page's own refresh says that the node is away, and its next success leads here again.
    restsUntil = 0;
  }
  region.ariaBusy = null;
}

region?.addEventListener("patching", (event) => {
  const address = further(event.detail);
  if (address || restsUntil === Infinity) event.preventDefault();
  if (address && performance.now() >= restsUntil) search(address);
});
if (region && further(region)) search(further(region));
