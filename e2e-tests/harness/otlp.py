"""Receives spans over OTLP, by HTTP and by gRPC."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from .process import free_address


@dataclass(frozen=True)
class Span:
    service: str
    name: str
    trace: str
    id: str
    parent: str
    error: str


class Receiver:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.keys: set[str] = set()
        web, rpc = free_address(), free_address()
        self.endpoints = {"http/protobuf": f"http://{web}", "grpc": f"http://{rpc}"}
        take = self._take

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                if self.path == "/v1/traces":
                    take(body, self.headers.get("api-key", ""))
                self.send_response(200)
                self.end_headers()

        self.web = ThreadingHTTPServer(("127.0.0.1", int(web.split(":")[1])), Handler)
        threading.Thread(target=self.web.serve_forever, daemon=True).start()
        export = grpc.unary_unary_rpc_method_handler(
            lambda body, call: take(body, dict(call.invocation_metadata()).get("api-key", ""))
        )
        service = grpc.method_handlers_generic_handler(
            "opentelemetry.proto.collector.trace.v1.TraceService", {"Export": export}
        )
        self.rpc = grpc.server(ThreadPoolExecutor(4), [service])
        self.rpc.add_insecure_port(rpc)
        self.rpc.start()

    def _take(self, body: bytes, key: str) -> bytes:
        self.keys.add(key)
        for source in ExportTraceServiceRequest.FromString(body).resource_spans:
            [service] = [pair.value.string_value for pair in source.resource.attributes if pair.key == "service.name"]
            for span in (span for scope in source.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                self.spans.append(Span(service, span.name, *ids, span.status.message))
        return b""

    def close(self) -> None:
        self.web.shutdown()
        self.web.server_close()
        self.rpc.stop(None)
