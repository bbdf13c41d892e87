"""Each role on each protocol, allowed and denied, in one process and in four."""

import itertools
import re
import uuid
from contextlib import closing

import adbc_driver_flightsql.dbapi as flight_sql
import grpc
import pytest
from harness.access import Issuer, fill, token, with_users
from harness.catalogs import Api
from harness.lake import Lake
from harness.reflection import call, channel_to, methods

# One worker runs these, so that their lakes start once.
pytestmark = pytest.mark.xdist_group("access")

ACTIONS = ["read", "read_other", "read_secret", "write", "write_other", "write_protected", "branch", "merge", "manage"]
READER = {"read"}
WRITER = READER | {"write", "branch", "merge"}
# What each may do. All else is denied, and those with None are not let in.
ALLOWED = {
    "nobody": None,
    "forger": None,
    "stranger": set(),
    "reader": READER,
    "writer": WRITER,
    "guest": WRITER,
    "root": set(ACTIONS) - {"write_protected"},
}
NUMBERS = itertools.count()


@pytest.fixture(scope="module", params=["embedded", "cluster"])
def shared(request, tmp_path_factory, etcd, minio):
    folder = tmp_path_factory.mktemp("access")
    with closing(Issuer()) as issuer, closing(Lake()) as lake:
        if request.param == "embedded":
            lake.start_embedded(folder, **with_users(folder, issuer.settings))
        else:
            lake.start_cluster(folder, etcd, minio, with_users(folder, issuer.settings), catalog=2)
        fill(lake)
        lake.tokens, lake.root = {"nobody": "", "guest": issuer.token()}, lake.log_in(token("root"))
        yield lake


class Protocol:
    """The actions, in terms of a few calls that each protocol makes in its own way."""

    def __init__(self, lake, credential):
        self.lake, self.token = lake, credential

    def head(self, ref):
        return self.lake.root.head(ref)

    def read(self):
        self.load("main", "shop", "sales")

    def read_other(self):
        self.load("main", "hr", "salaries")

    def read_secret(self):
        self.load("secret", "shop", "sales")

    def write(self):
        self.create("dev/shared", "shop")

    def write_other(self):
        self.create("dev/shared", "hr")

    def write_protected(self):
        self.create("main", "shop")


class Flight(Protocol):
    def run(self, statement):
        (self.lake.log_in(self.token) if self.token else self.lake.connect())(statement)

    def load(self, ref, namespace, table):
        self.run(f"FROM {namespace}.`{table}@{ref}`")

    def create(self, ref, namespace):
        self.run(f"CREATE NAMESPACE {namespace}.`n{next(NUMBERS)}@{ref}`")

    def branch(self):
        self.run(f"CREATE BRANCH dev/b{next(NUMBERS)}")

    def merge(self):
        self.run("MERGE BRANCH dev/source INTO main")

    def manage(self):
        self.run("CALL system.resume_gc()")


class Ui(Flight):
    def run(self, statement):
        api = Api(self.lake.replicas("query")[0].http, self.token)
        headers = {"origin": api.url, "content-type": "application/json"}
        api("POST ui/api/sql", {"sql": statement, "parameters": []}, headers=headers)


class Grpc(Protocol):
    """It names commits by hashes that it could not have looked up."""

    def call(self, role, method, request):
        method = f"tarn.{role}.v1.{role.title()}Service/{method}"
        return call(self.lake.replicas(role)[0].grpc, method, request, token=self.token)

    def ask(self, method, **request):
        return self.call(
            "coordinator", method, {"attempt": {"request_id": uuid.uuid4().hex, "author": "else"}} | request
        )

    def ref(self, name):
        return {"name": name, "kind": "REF_KIND_BRANCH", "hash": self.head(name), "epoch": 1}

    def load(self, ref, namespace, table):
        assert self.call("catalog", "GetEntry", {"commit": self.head(ref), "name": {"parts": [namespace, table]}})

    def create(self, ref, namespace):
        change = {"name": {"parts": [namespace, f"n{next(NUMBERS)}"]}, "create_namespace": {}}
        self.ask("Commit", read=self.ref(ref), changes=[change])

    def branch(self):
        self.ask("CreateRef", name=f"dev/b{next(NUMBERS)}", kind="REF_KIND_BRANCH", hash=self.head("main"))

    def merge(self):
        self.ask("Merge", target=self.ref("main"), source=self.head("dev/source"))

    def manage(self):
        self.call("compaction", "ResumeGc", {})


class Rest(Protocol):
    def load(self, ref, namespace, table):
        Api(self.lake.http, self.token)(f"GET iceberg/{ref}/v1/namespaces/{namespace}/tables/{table}")

    def create(self, ref, namespace):
        body = {"namespace": [namespace, f"n{next(NUMBERS)}"]}
        Api(self.lake.http, self.token)(f"POST iceberg/{ref}/v1/namespaces", body)


class Nessie(Protocol):
    def api(self, *arguments):
        return Api(f"{self.lake.http}/api/v2", self.token)(*arguments)

    def load(self, ref, namespace, table):
        self.api(f"GET trees/{ref}/contents/{namespace}.{table}")

    def create(self, ref, namespace):
        key = {"elements": [namespace, f"n{next(NUMBERS)}"]}
        put = {"type": "PUT", "key": key, "content": {"type": "NAMESPACE"} | key}
        self.api(
            f"POST trees/{ref}@{self.head(ref)}/history/commit",
            {"commitMeta": {"authors": ["else"]}, "operations": [put]},
        )

    def branch(self):
        self.api(f"POST trees?name=dev/b{next(NUMBERS)}&type=BRANCH", {"type": "BRANCH", "name": "main"})

    def merge(self):
        self.api(f"POST trees/main@{self.head('main')}/history/merge", {"fromRefName": "dev/source"})


def outcome(action):
    try:
        action()
    except (flight_sql.Error, grpc.RpcError, AssertionError) as error:
        if re.search("UNAUTHENTICATED|gave 401", str(error)):
            return "not let in"
        if re.search("UNAUTHORIZED|PERMISSION_DENIED|gave 403", str(error)):
            return "denied"
        raise
    return "allowed"


@pytest.mark.parametrize("protocol", [Flight, Grpc, Rest, Nessie, Ui])
def test_each_role_may_do_what_its_grants_say_and_nothing_else(shared, protocol):
    refs = "LIST REFERENCES"
    for user, allowed in ALLOWED.items():
        client = protocol(shared, shared.tokens.get(user, token(user)))
        for action in [action for action in ACTIONS if hasattr(client, action)]:
            if action == "merge":
                shared.root("CREATE BRANCH IF NOT EXISTS dev/source")
                shared.root(f"CREATE NAMESPACE shop.`n{next(NUMBERS)}@dev/source`")
            before = shared.root(refs)
            expected = "not let in" if allowed is None else "allowed" if action in allowed else "denied"
            assert outcome(getattr(client, action)) == expected, (user, action)
            has_effect = expected == "allowed" and not action.startswith(("read", "manage"))
            assert (shared.root(refs) != before) == has_effect, (user, action)
            if has_effect and action != "branch":
                [(author, *_)] = shared.root(f"SHOW LOG ON {'main' if action == 'merge' else 'dev/shared'} LIMIT 1")
                assert author == user


def test_every_method_of_every_service_needs_a_login_and_no_user_passes_for_a_replica(shared):
    for role in ["catalog", "coordinator", "compaction"]:
        names = methods(shared.replicas(role)[0].grpc, f"tarn.{role}.v1.{role.title()}Service")
        assert len(names) > 3
        for name in names:
            assert outcome(lambda role=role, name=name: Grpc(shared, "").call(role, name, {})) == "not let in"
    for role, name in [("catalog", "Backup"), ("compaction", "CheckLake"), ("coordinator", "ReserveFieldIds")]:
        assert outcome(lambda role=role, name=name: Grpc(shared, token("reader")).call(role, name, {})) == "denied"
    expected = grpc.StatusCode.UNIMPLEMENTED if len(shared.services) == 1 else grpc.StatusCode.PERMISSION_DENIED
    with channel_to(shared.replicas("query")[0].grpc) as channel:
        for path in ["/worker.WorkerService/GetWorkerInfo", "/tarn.query.v1.ReplicaService/ListQueries"]:
            with pytest.raises(grpc.RpcError) as refused:
                channel.unary_unary(path)(b"", metadata=[("authorization", f"Bearer {token('root')}")])
            assert refused.value.code() == expected
