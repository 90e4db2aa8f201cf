"""OpenTelemetry for our own processes, set up from the standard `OTEL_*` variables."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import metrics, trace

from batonpass.store.settings import setting
from batonpass.types.errors import ConfigError
from batonpass.worker.telemetry.agent_spans import drain

PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
FLUSH_MILLISECONDS = 5_000


@contextmanager
def configured() -> Iterator[None]:
    """Export what the variables ask for, and flush on leaving.

    Enter it after the application has been imported: a provider of its own is left in place.
    """
    # The exporters read these variables themselves, and would keep a carriage return or quotes.
    os.environ.update({name: setting(name) for name in os.environ if name.startswith("OTEL_")})
    if setting("OTEL_SDK_DISABLED").lower() != "true":
        _set_up_traces()
        _set_up_metrics()
    try:
        yield
    finally:
        drain()
        for provider in (trace.get_tracer_provider(), metrics.get_meter_provider()):
            if flush := getattr(provider, "force_flush", None):
                flush(FLUSH_MILLISECONDS)


def _set_up_traces() -> None:
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return
    if exporters := _exporters("traces"):
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider(resource=_resource())
        for exporter in exporters:
            provider.add_span_processor(BatchSpanProcessor(exporter))
        trace.set_tracer_provider(provider)


def _set_up_metrics() -> None:
    # The API does not export its stand-in for a meter provider.
    if type(metrics.get_meter_provider()).__name__ != "_ProxyMeterProvider":
        return
    if exporters := _exporters("metrics"):
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

        readers = [
            each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each)
            for each in exporters
        ]
        metrics.set_meter_provider(MeterProvider(readers, resource=_resource()))


def _exporters(signal: str) -> list[Any]:
    """Empty unless one is named or has an endpoint, so that an ordinary worker calls nobody."""
    variable = f"OTEL_{signal.upper()}_EXPORTER"
    names = setting(variable).lower() or ("otlp" if _otlp(signal, "ENDPOINT") else "none")
    return [
        _load(signal, variable, name.strip()) for name in names.split(",") if name.strip() != "none"
    ]


def _load(signal: str, variable: str, name: str) -> Any:
    remedy = f"Install its package, or correct {variable}."
    if name == "otlp":
        protocol = _otlp(signal, "PROTOCOL") or "http/protobuf"
        if protocol not in PROTOCOLS:
            raise ConfigError(
                f"The OTLP protocol {protocol!r} is not supported. "
                f"Set OTEL_EXPORTER_OTLP_PROTOCOL to {' or '.join(PROTOCOLS)}."
            )
        name, remedy = PROTOCOLS[protocol], "Install it: pip install 'batonpass[otel]'."
    for found in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return found.load()()
    raise ConfigError(f"There is no exporter of {signal} named {name}. {remedy}")


def _resource() -> Any:
    from opentelemetry.sdk.resources import Resource

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        return resource.merge(Resource({"service.name": "batonpass"}))
    return resource


def _otlp(signal: str, name: str) -> str:
    prefix = "OTEL_EXPORTER_OTLP"
    return setting(f"{prefix}_{signal.upper()}_{name}") or setting(f"{prefix}_{name}")
