"""Which addresses a webhook may call: public ones, and those that the operator has allowed.

The ranges are spelled out because `ipaddress.is_global` differs between Python releases, and is
true for multicast and for private IPv4 addresses wrapped in IPv6.
"""

import re
import socket
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

from ..problems import quoted

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_LOCALHOST = (IPv4Address("127.0.0.1"), IPv6Address("::1"))
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_NOT_PUBLIC = tuple(
    ip_network(network)
    for network in (
        "0.0.0.0/8",  # this host
        "10.0.0.0/8",  # private
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",  # loopback
        "168.63.129.16/32",  # Azure's host agent
        "169.254.0.0/16",  # link-local, with most clouds' metadata services
        "172.16.0.0/12",  # private
        "192.0.0.0/24",  # protocol assignments
        "192.0.2.0/24",  # documentation
        "192.88.99.0/24",  # 6to4 relays
        "192.168.0.0/16",  # private
        "198.18.0.0/15",  # benchmarking
        "198.51.100.0/24",  # documentation
        "203.0.113.0/24",  # documentation
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "2001::/23",  # protocol assignments, with Teredo
        "2001:db8::/32",  # documentation
        "3fff::/20",  # documentation
    )
)


def refusal(host: str, allowed: Sequence[Network]) -> str | None:
    """Why `host` may not be called, if it is an IP address or `localhost`. A port is ignored.

    Any other name passes here. What it resolves to is checked at each connection.
    """
    name = _bare(host)
    addresses = _addresses(name)
    if not addresses or any(_may_call(address, allowed) for address in addresses):
        return None
    address = addresses[0]
    shown = quoted(name) if name == str(address) else f"{quoted(name)} ({address})"
    return (
        f"{shown} is not a public address: to call it, add its network to "
        f"TICKWHEEL_ALLOW_TARGETS on the nodes, such as {address}/{address.max_prefixlen}"
    )


def _bare(host: str) -> str:
    """The host as a resolver would see it, without brackets, port, zone or final dot."""
    name = unicodedata.normalize("NFKC", host).replace("\N{IDEOGRAPHIC FULL STOP}", ".")
    name = name.strip().lower()
    if name.startswith("["):
        name = name[1:].partition("]")[0]
    elif name.count(":") == 1:
        name = name.partition(":")[0]
    return name.partition("%")[0].rstrip(".")


def _addresses(name: str) -> Sequence[Address]:
    if name == "localhost" or name.endswith(".localhost"):
        return _LOCALHOST
    with suppress(ValueError, OSError):
        if ":" in name:
            address = IPv6Address(name)
            return [address.ipv4_mapped or address]
        if re.fullmatch(r"[0-9][0-9a-fx.]*", name):
            # Resolvers also take `127.1`, `0x7f000001` and `0177.0.0.1`.
            return [IPv4Address(socket.inet_aton(name))]
    return []


def _may_call(address: Address, allowed: Sequence[Network]) -> bool:
    return any(address in network for network in allowed) or _is_public(address)


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return _is_public(IPv4Address(address.packed[-4:]))
        if address.sixtofour is not None:
            return _is_public(address.sixtofour)
        if address not in _GLOBAL_UNICAST:
            return False
    return not any(address in network for network in _NOT_PUBLIC)
