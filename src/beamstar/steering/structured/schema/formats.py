"""What a string's `format` means. As the standard says, one that is not known allows any string."""

import ipaddress
import re
from collections.abc import Callable
from copy import deepcopy

from beamstar.steering.structured.schema.normal_form import Keywords, add_condition, subschemas

BUILT_IN = (
    *("date", "date-time", "duration", "email", "hostname"),
    *("ipv4", "ipv6", "time", "uri", "uuid"),
)
"""The formats that llguidance knows."""

# llguidance's formats allow the year 0, any February 29, and a 60th second in any minute.
_YEAR = "([1-9]...|0[1-9]..|00[1-9].|000[1-9])"
_FOURS = "(0[48]|[2468][048]|[13579][26])"
_DATE = f"({_YEAR}-(0[13-9]-..|1.-..|02-[01].|02-2[0-8])|(..{_FOURS}|{_FOURS}00)-02-29)"
_TIME = "..:..:[0-5]"

_HEX = "[0-9a-fA-F]"
_POINTER = "(/([^/~]|~[01])*)*"
_BASE64 = "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"
_IN_SEGMENT = f"([A-Za-z0-9._~!$&'()*+,;=@-]|%{_HEX}{{2}})"
_IN_QUERY = f"({_IN_SEGMENT}|[:/?])"
_RELATIVE = f"^{_IN_SEGMENT}*(/({_IN_SEGMENT}|[:/])*)?(\\?{_IN_QUERY}*)?(#{_IN_QUERY}*)?$"
_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = f"{_OCTET}([.]{_OCTET}){{3}}"
_NETWORK_4 = f"{_IPV4}(/([12]?[0-9]|3[0-2]|{_IPV4}))?"
_GROUP = f"{_HEX}{{1,4}}"
_GROUPS = f"({_GROUP}:){{0,6}}({_GROUP}|{_IPV4})"
_IPV6 = f"({_GROUP}:){{6}}({_GROUP}:{_GROUP}|{_IPV4})|(({_GROUP}:){{1,7}}|:):({_GROUPS})?"
_NETWORK_6 = f"({_IPV6})(/(1[01][0-9]|12[0-8]|[1-9]?[0-9]))?"
_NETWORKS = {"4": _NETWORK_4, "6": _NETWORK_6, "any": f"{_NETWORK_4}|{_NETWORK_6}"}

_CONDITIONS: dict[str, Keywords] = {
    "date": {"pattern": f"^{_DATE}"},
    "time": {"pattern": f"^{_TIME}"},
    "date-time": {"pattern": f"^{_DATE}.{_TIME}"},
    "uuid": {"pattern": f"^{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}$"},
    **{
        f"uuid{n}": {
            "pattern": f"^{_HEX}{{8}}-{_HEX}{{4}}-{n}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}$"
        }
        for n in range(1, 9)
    },
    "json-pointer": {"pattern": f"^{_POINTER}$"},
    "relative-json-pointer": {"pattern": f"^(0|[1-9][0-9]*)(#|{_POINTER})$"},
    "base64": {"pattern": _BASE64},
    "byte": {"pattern": _BASE64},
    "uri-reference": {"anyOf": [{"pattern": _RELATIVE}, {"format": "uri"}]},
    "iri": {"pattern": "^[A-Za-z][A-Za-z0-9+.-]*:[^ ]*$"},
    "idn-email": {"pattern": "^[^@ ]+@[^@ ]+$"},
    "ipvanyaddress": {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]},
    **{
        f"ipv{version}{kind}": {"pattern": f"^({pattern})$"}
        for version, pattern in _NETWORKS.items()
        for kind in ("network", "interface")
    },
}
"""What a format asks of a string, beyond what llguidance's format of that name does."""

PARSERS: dict[str, Callable[[str], object]] = {
    "regex": re.compile,
    "ipv4network": ipaddress.IPv4Network,
    "ipv6network": ipaddress.IPv6Network,
    "ipvanynetwork": ipaddress.ip_network,
    "ipv4interface": ipaddress.IPv4Interface,
    "ipv6interface": ipaddress.IPv6Interface,
    "ipvanyinterface": ipaddress.ip_interface,
}
"""Formats that no grammar describes. Each function raises an error for a string that is not one."""


def spell_out_formats(schema: Keywords) -> None:
    """Add to a schema in normal form the conditions of its formats."""
    for each in list(subschemas(schema)):
        if condition := _CONDITIONS.get(str(each.get("format"))):
            add_condition(each, deepcopy(condition))
