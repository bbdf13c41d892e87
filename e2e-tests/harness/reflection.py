"""Calls one of Tarn's gRPC methods as grpcurl would: with nothing but the server's reflection."""

from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase


def channel_to(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def methods(address: str, service: str) -> list[str]:
    with channel_to(address) as channel:
        pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
        return list(pool.FindServiceByName(service).methods_by_name)


def call(
    address: str, method: str, request: dict[str, Any], edit: Callable[[Any], None] | None = None, token: str = ""
) -> dict[str, Any]:
    """`method` is like `tarn.catalog.v1.CatalogService/GetRef`. `edit` may add to the message, faster than JSON."""
    service, name = method.split("/")
    with channel_to(address) as channel:
        pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
        described = pool.FindServiceByName(service).methods_by_name[name]
        message = json_format.ParseDict(request, message_factory.GetMessageClass(described.input_type)())
        if edit:
            edit(message)
        headers = [("authorization", f"Bearer {token}")] if token else []
        answer = channel.unary_unary(f"/{method}")(message.SerializeToString(), metadata=headers)
        decoded = message_factory.GetMessageClass(described.output_type).FromString(answer)
    return dict(json_format.MessageToDict(decoded, preserving_proto_field_name=True))
