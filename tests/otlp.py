"""An OTLP receiver on loopback, for the real exporter to send to."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Span:
    name: str
    service: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    is_error: bool
    message: str
    attributes: dict


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = {"/v1/traces": [], "/v1/metrics": []}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    @property
    def raw(self):
        return b"".join(body for bodies in self.received.values() for body in bodies)

    @property
    def spans(self):
        return [
            Span(
                span.name,
                _plain(source.resource.attributes)["service.name"],
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.status.code == span.status.STATUS_CODE_ERROR,
                span.status.message,
                _plain(span.attributes),
            )
            for body in self.received["/v1/traces"]
            for source in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in source.scope_spans
            for span in scope.spans
        ]

    def points(self, name):
        """Each series of a metric, as its labels and its last point. Points are cumulative."""
        series = {
            (point.start_time_unix_nano, str(point.attributes)): (_plain(point.attributes), point)
            for body in self.received["/v1/metrics"]
            for source in ExportMetricsServiceRequest.FromString(body).resource_metrics
            for scope in source.scope_metrics
            for metric in scope.metrics
            if metric.name == name
            for point in getattr(metric, metric.WhichOneof("data")).data_points
        }
        return list(series.values())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received[self.path].append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}
