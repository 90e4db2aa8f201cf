"""What Temporal Cloud puts before its server: TLS, and a check of the API key on every call.

As there, an API key does not give access to the gRPC health check.
"""

from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def certificate():
    """A private key and its self-signed certificate for loopback, as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=gateway")
    signed = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret, signed.public_bytes(pem)


class Gateway(grpc.GenericRpcHandler):
    def __init__(self, upstream, api_key):
        self.upstream, self.api_key = upstream, api_key
        self.is_down = False

    def service(self, call):
        async def forward(request, context):
            headers = dict(call.invocation_metadata)
            if self.is_down:
                await context.abort(grpc.StatusCode.UNAVAILABLE, "Down.")
            if headers.pop("authorization", None) != f"Bearer {self.api_key}":
                await context.abort(grpc.StatusCode.UNAUTHENTICATED, "Request unauthorized.")
            if call.method.startswith("/grpc.health."):
                await context.abort(grpc.StatusCode.PERMISSION_DENIED, "Request unauthorized.")
            try:
                return await self.upstream.unary_unary(call.method)(
                    request, metadata=tuple(headers.items()), timeout=context.time_remaining()
                )
            except grpc.aio.AioRpcError as error:
                await context.abort(error.code(), error.details(), tuple(error.trailing_metadata()))

        return grpc.unary_unary_rpc_method_handler(forward)


@asynccontextmanager
async def gateway(address, api_key):
    """Yields the gateway, and the variables that reach Temporal through it."""
    secret, signed = certificate()
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as upstream:
        server = grpc.aio.server(handlers=[handler := Gateway(upstream, api_key)])
        credentials = grpc.ssl_server_credentials([(secret, signed)])
        port = server.add_secure_port("127.0.0.1:0", credentials)
        await server.start()
        variables = {
            "TEMPORAL_ADDRESS": f"127.0.0.1:{port}",
            "TEMPORAL_API_KEY": api_key,
            "TEMPORAL_TLS_SERVER_CA_CERT_DATA": signed.decode(),
        }
        try:
            yield handler, variables
        finally:
            await server.stop(None)
