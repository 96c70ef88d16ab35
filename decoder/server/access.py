"""Origin and Host checks, against cross-site requests and DNS rebinding."""

import contextlib
import ipaddress
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from decoder.runtime.errors import DecoderError

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class AccessPolicy:
    """The hosts and origins whose requests the server accepts.

    Attributes:
        is_local: Whether the Host header must be a loopback name, which prevents DNS rebinding.
        origins: The origins that may make cross-origin requests, serialised as in an Origin header.
    """

    is_local: bool = True
    origins: frozenset[str] = frozenset()

    @classmethod
    def from_host(cls, host: str, origins: Iterable[str] = ()) -> AccessPolicy:
        """Build the policy of a server that is bound to `host`. Raise `DecoderError` if an origin is malformed."""
        return cls(_is_loopback(host), frozenset(map(_normalize_origin, origins)))

    def is_allowed(self, headers: Mapping[str, str], *, is_mutating: bool = False) -> bool:
        """Return whether a request with these `headers` is accepted. `is_mutating` means that it changes the lexicon.

        A browser sends its page's origin. Telephony clients send none, or this host without its port.
        """
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            hostname = urlsplit(f"//{host}").hostname or ""
            is_proxied = any(urlsplit(url).netloc == host for url in self.origins)  # A proxy forwards its Host.
            if self.is_local and not is_proxied and not _is_loopback(hostname):
                return False
            # Any site can rebind its host name to this machine, which is impossible with an IP address.
            if is_mutating and origin and not is_proxied and not (_is_loopback(hostname) or _is_ip_address(hostname)):
                return origin in self.origins
            return origin is None or origin in self.origins or urlsplit(origin).netloc in (host, hostname)
        except ValueError:
            return False


def _normalize_origin(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip().lower())
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and "*" not in parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.removesuffix(f':{_DEFAULT_PORTS[parts.scheme]}')}"
    raise DecoderError(f"origin must be one site's address, such as https://example.org, got {url!r}")


def _is_ip_address(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"
