"""A gRPC client's channel, under our `tls` settings."""

import ssl
from collections.abc import Sequence
from pathlib import Path

import grpc

from hallsight.pipeline.settings import ClientTls


def open_channel(address: str, tls: ClientTls | None, options: Sequence[tuple[str, object]]) -> grpc.aio.Channel:
    """To a device, which is never reached through a proxy. It connects when it is first used."""
    options = [*options, ("grpc.primary_user_agent", "hallsight"), ("grpc.enable_http_proxy", 0)]
    if tls is None:
        return grpc.aio.insecure_channel(f"dns:///{address}", options)
    if tls.server_name_override:
        options.append(("grpc.ssl_target_name_override", tls.server_name_override))
    return grpc.aio.secure_channel(f"dns:///{address}", credentials(tls), options)


def is_untrusted(details: str) -> bool:
    """Whether gRPC blames the server's certificate. Some releases speak of one for a port that has no TLS at all."""
    words = details.lower()
    return "wrong_version_number" not in words and any(each in words for each in ("verif", "peer name"))


def credentials(tls: ClientTls) -> grpc.ChannelCredentials:
    roots = [tls.ca_file] if tls.ca_file else []
    # Left to itself, gRPC trusts a bundle of its own, which lacks a site's CA.
    if (system := ssl.get_default_verify_paths().cafile) and (not tls.ca_file or tls.include_system_ca_certs_pool):
        roots.append(Path(system))
    key_file = tls.key_file or tls.cert_file
    return grpc.ssl_channel_credentials(
        root_certificates=b"\n".join(path.read_bytes() for path in roots) or None,
        private_key=key_file.read_bytes() if key_file else None,
        certificate_chain=tls.cert_file.read_bytes() if tls.cert_file else None,
    )
