"""The NATS subjects, laid out so that permissions can tell nodes, workers and callers apart.

    <ns>.v1.>                 callers ask gateways
    <ns>.fires.<queue>        owners publish fires
    <ns>.ledger.<node>.<op>   executors ask one ledger, or `any`
    <ns>.news                 nodes tell each other what they committed

Released workers use the ledger subjects, the stream's name and the queue names: they are fixed.
"""

ANY_LEDGER = "any"


def queue_of(task: str) -> str:
    """A task's subject token and consumer name. Neither may hold a dot; no task holds a `~`."""
    return task.replace(".", "~")


class Subjects:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self.stream = f"{namespace}_fires"
        self.all_fires = f"{namespace}.fires.*"
        self.news = f"{namespace}.news"

    def fires(self, task: str) -> str:
        return f"{self._namespace}.fires.{queue_of(task)}"

    def pull(self, task: str, domain: str = "") -> str:
        api = f"$JS.{domain}.API" if domain else "$JS.API"
        return f"{api}.CONSUMER.MSG.NEXT.{self.stream}.{queue_of(task)}"

    def ledger(self, node_id: str, operation: str) -> str:
        return f"{self._namespace}.ledger.{node_id}.{operation}"
