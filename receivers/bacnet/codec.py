# mypy: disable-error-code="import-untyped"
"""Requests to datagrams and datagrams to answers, through bacpypes3. It can encode reads, and nothing that writes."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from bacpypes3 import apdu
from bacpypes3.basetypes import PropertyReference, ReadAccessSpecification
from bacpypes3.npdu import NPDU
from bacpypes3.pdu import PDU, RemoteStation
from bacpypes3.primitivedata import ObjectIdentifier, TagClass, TagNumber

from hallsight.receivers.bacnet.objects import OBJECT_LIST, PROPERTIES, ObjectId, Reference
from hallsight.receivers.bacnet.station import Route

LARGEST_APDU = 1476
_LARGEST_APDU_CODE = 5
_BACNET_IP, _FORWARDED, _UNICAST, _BROADCAST = 0x81, 0x04, 0x0A, 0x0B
_REJECT_MESSAGE_TO_NETWORK = 3
_ROUTER_BUSY, _TOO_LONG = 2, 4  # its reasons that concern one request, and not the route
_PROPERTY_OF_CODE = {code: name for name, code in PROPERTIES.items()}
_NUMBERS = (TagNumber.boolean, TagNumber.unsigned, TagNumber.integer, TagNumber.enumerated)


class Answer(NamedTuple):
    kind: Literal["values", "error", "reject", "abort", "i-am", "no-route"]
    route: Route | None = None
    invoke_id: int | None = None
    why: str = ""
    values: dict[Reference, Any] = {}  # noqa: RUF012
    number: int = 0  # the device's instance in an I-Am; the network that a router cannot reach


def read_property(reference: Reference, invoke_id: int, route: Route | None) -> bytes:
    request = apdu.ReadPropertyRequest(
        objectIdentifier=ObjectIdentifier(tuple(reference.object)),
        propertyIdentifier=PROPERTIES[reference.property],
        propertyArrayIndex=reference.element,
    )
    return _confirmed(request, invoke_id, route)


def read_multiple(references: Sequence[Reference], invoke_id: int, route: Route | None) -> bytes:
    wanted: dict[ObjectId, list[Any]] = {}
    for each, name, element in references:
        reference = PropertyReference(propertyIdentifier=PROPERTIES[name], propertyArrayIndex=element)
        wanted.setdefault(each, []).append(reference)
    specifications = [
        ReadAccessSpecification(objectIdentifier=ObjectIdentifier(tuple(each)), listOfPropertyReferences=listed)
        for each, listed in wanted.items()
    ]
    return _confirmed(apdu.ReadPropertyMultipleRequest(listOfReadAccessSpecs=specifications), invoke_id, route)


def who_is(route: Route | None) -> bytes:
    return _datagram(apdu.WhoIsRequest().encode(), route, expects_reply=False)


def _confirmed(request: Any, invoke_id: int, route: Route | None) -> bytes:
    message = request.encode()
    message.apduInvokeID, message.apduMaxSegs, message.apduMaxResp = invoke_id, 0, _LARGEST_APDU_CODE
    message.apduSeg = message.apduMor = message.apduSA = False
    return _datagram(message, route, expects_reply=True)


def _datagram(message: Any, route: Route | None, *, expects_reply: bool) -> bytes:
    packet = NPDU(message.encode().pduData)
    packet.pduExpectingReply = expects_reply
    if route:
        packet.npduDADR, packet.npduHopCount = RemoteStation(route.network, route.mac), 255
    body = bytes(packet.encode().pduData)
    return bytes([_BACNET_IP, _UNICAST]) + (len(body) + 4).to_bytes(2, "big") + body


def decode(datagram: bytes) -> Answer | None:
    """None for whatever answers no read, however malformed."""
    if len(datagram) < 6 or datagram[0] != _BACNET_IP or datagram[1] not in (_FORWARDED, _UNICAST, _BROADCAST):
        return None
    try:
        packet = NPDU.decode(PDU(datagram[10 if datagram[1] == _FORWARDED else 4 :]))
        if packet.npduNetMessage == _REJECT_MESSAGE_TO_NETWORK:
            if packet.pduData[0] in (_ROUTER_BUSY, _TOO_LONG):
                return None  # it does not say which request; that one counts as lost, so is repeated and then shrunk
            return Answer("no-route", number=int.from_bytes(packet.pduData[1:3], "big"))
        if packet.npduNetMessage is not None:
            return None
        route = Route(packet.npduSADR.addrNet, bytes(packet.npduSADR.addrAddr)) if packet.npduSADR else None
        message = apdu.APDU.decode(PDU(packet.pduData))
        if isinstance(message, apdu.UnconfirmedRequestPDU):
            return Answer("i-am", route, number=int(apdu.APCISequence.decode(message).iAmDeviceIdentifier[1]))
        if isinstance(message, apdu.ComplexAckPDU | apdu.ErrorPDU | apdu.RejectPDU | apdu.AbortPDU):
            return _answer(message)._replace(route=route, invoke_id=message.apduInvokeID)
    except Exception:  # bacpypes3 raises many kinds on bad bytes
        return None
    return None


def _answer(message: Any) -> Answer:
    if isinstance(message, apdu.RejectPDU | apdu.AbortPDU):
        kind: Literal["reject", "abort"] = "reject" if isinstance(message, apdu.RejectPDU) else "abort"
        return Answer(kind, why=str(message.apduAbortRejectReason))
    if isinstance(message, apdu.ComplexAckPDU) and message.apduSeg:
        return Answer("abort", why="segmentation-not-supported")
    try:
        reply = apdu.APCISequence.decode(message)
        if isinstance(message, apdu.ErrorPDU):
            return Answer("error", why=str(reply.errorCode))
        if isinstance(reply, apdu.ReadPropertyACK):
            reference = _reference(reply.objectIdentifier, reply)
            return Answer("values", values={reference: _value(reply.propertyValue, reference)})
        values = {}
        for result in reply.listOfReadAccessResults:
            for element in result.listOfResults or ():
                reference, read = _reference(result.objectIdentifier, element), element.readResult
                error = read.propertyAccessError
                values[reference] = {"error": str(error.errorCode)} if error else _value(read.propertyValue, reference)
    except Exception:
        return Answer("error", why="malformed-reply")
    return Answer("values", values=values)


def _reference(identifier: Any, element: Any) -> Reference:
    name = _PROPERTY_OF_CODE.get(int(element.propertyIdentifier), "")
    index = element.propertyArrayIndex
    return Reference(ObjectId(*map(int, identifier)), name, None if index is None else int(index))


def _value(encoded: Any, reference: Reference) -> Any:
    """By its own tags and not by its object's type, so that proprietary objects and off-standard types read too."""
    try:
        values = [_primitive(tag) for tag in encoded.tagList if tag.tag_class == TagClass.application]
    except Exception:
        return {"error": "malformed-reply"}
    if reference.property == OBJECT_LIST and reference.element is None:
        return values
    return values[0] if len(values) == 1 else {"error": "not-a-number"}


def _primitive(tag: Any) -> Any:
    value = tag.app_to_object()
    if tag.tag_number in (TagNumber.real, TagNumber.double):
        number = float(f"{value:.7g}") if tag.tag_number == TagNumber.real else float(value)  # 21.1, not 21.100000381
        return number if math.isfinite(number) else {"error": "not-a-number"}
    if tag.tag_number in _NUMBERS:
        return int(value)
    if tag.tag_number == TagNumber.bitString:
        return [int(bit) for bit in value]
    if tag.tag_number == TagNumber.objectIdentifier:
        return ObjectId(*map(int, value))
    return str(value) if tag.tag_number == TagNumber.characterString else {"error": "not-a-number"}
