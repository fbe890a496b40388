"""Who may send: communities, and one SNMPv3 user."""

import hmac
from collections.abc import Sequence

from hallsight.receivers.snmp.settings import Access
from hallsight.receivers.snmp.traps.messages import DroppedError, Reader, Trap, acknowledgement, read_trap

_V1, _V2C, _V3, _USM = 0, 1, 3, 3
_SIGNED, _ENCRYPTED, _REPORTABLE = 1, 2, 4
# The hash, and how many bytes of the signature are sent: RFC 3414 and RFC 7860.
_SIGNATURES = {"MD5": ("md5", 12), "SHA": ("sha1", 12), "SHA224": ("sha224", 16), "SHA256": ("sha256", 24)}
_SIGNATURES |= {"SHA384": ("sha384", 32), "SHA512": ("sha512", 48)}


class User:
    """Its keys are worked out for the engine that each trap names, so no device's engine id need be configured."""

    def __init__(self, access: Access) -> None:
        from pyasn1.type.univ import OctetString
        from pysnmp.entity.config import AUTH_SERVICES, PRIV_SERVICES

        from hallsight.receivers.snmp.session import AUTH, PRIVACY

        self._name, self._octets = access.username.encode(), OctetString
        self._level = _SIGNED * bool(access.password) | _ENCRYPTED * bool(access.privacy_password)
        self._protocol, (self._hash, self._size) = AUTH[access.auth_type], _SIGNATURES[access.auth_type]
        self._signer, self._cipher = AUTH_SERVICES[self._protocol], PRIV_SERVICES[PRIVACY[access.privacy_type]]
        if access.password:
            self._signing_key = self._signer.hash_passphrase(OctetString(access.password.encode()))
        if access.privacy_password:
            secret = OctetString(access.privacy_password.encode())
            self._cipher_key = self._cipher.hash_passphrase(self._protocol, secret)

    def open(self, message: Reader) -> Reader:
        """From after the version to the PDU."""
        header = message.enter()
        _, _, flags, model = header.integer(), header.integer(), header.octets(), header.integer()
        if len(flags) != 1 or model != _USM:
            raise DroppedError("malformed")
        security = message.within_octets().enter()
        engine, boots, seconds, name = security.octets(), security.integer(), security.integer(), security.octets()
        signature, salt = security.within_octets(), security.octets()
        if flags[0] & _REPORTABLE and not engine:  # the question that comes before an inform
            raise DroppedError("v3_inform")
        if name != self._name or flags[0] & (_SIGNED | _ENCRYPTED) != self._level or not 5 <= len(engine) <= 32:
            raise DroppedError("auth")
        if self._level & _SIGNED:
            self._check(message.data[: message.end], signature, engine)
        if self._level & _ENCRYPTED:
            message = Reader(self._decrypt(message.octets(), engine, boots, seconds, salt))
        scoped = message.enter()
        scoped.octets(), scoped.octets()  # the context's engine and name
        return scoped

    def _check(self, whole: bytes, signature: Reader, engine: bytes) -> None:
        key = bytes(self._signer.localize_key(self._signing_key, self._octets(engine)))
        unsigned = whole[: signature.at] + bytes(self._size) + whole[signature.end :]
        if not hmac.compare_digest(hmac.digest(key, unsigned, self._hash)[: self._size], signature.rest()):
            raise DroppedError("auth")

    def _decrypt(self, sealed: bytes, engine: bytes, boots: int, seconds: int, salt: bytes) -> bytes:
        from pysnmp.error import PySnmpError

        key = self._cipher.localize_key(self._protocol, self._cipher_key, self._octets(engine))
        try:
            plain = bytes(self._cipher.decrypt_data(key, (boots, seconds, self._octets(salt)), self._octets(sealed)))
            Reader(plain).enter().octets()
        except (PySnmpError, DroppedError):  # a wrong key gives noise
            raise DroppedError("auth") from None
        return plain


def admit(datagram: bytes, communities: Sequence[bytes], user: User | None) -> tuple[Trap, bytes]:
    """The trap, and for an inform what to answer. Raises `DroppedError`."""
    message = Reader(datagram).enter()
    if (version := message.integer()) == _V3:
        if user is None:
            raise DroppedError("auth")
        if (trap := read_trap(user.open(message))).is_inform:  # the PDU decides, whatever the header's flag says
            raise DroppedError("v3_inform")
        return trap, b""
    if version not in (_V1, _V2C):
        raise DroppedError("malformed")
    given = message.octets()
    if not any(hmac.compare_digest(given, each) for each in communities):
        raise DroppedError("auth")
    pdu_at = message.at
    trap = read_trap(message)
    return trap, acknowledgement(datagram, pdu_at) if trap.is_inform else b""
