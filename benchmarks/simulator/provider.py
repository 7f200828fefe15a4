"""The life of a call: read, check, draw a fault, admit, bill, wait, reply."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from types import ModuleType as Wire

import orjson

from .answers import answer
from .calls import Answer, Call, Headers, Json, Rejection, tokens_in
from .catalog import KEYS, MODELS, SELF_HOSTED
from .connection import Connection, Request
from .deployment import Deployment
from .options import Options
from .stats import Stats
from .wires import openai

# These strike a call that the model has served, so it is paid for. Other faults cost nothing.
BILLED_FAULTS = ("hang", "drip", "cut_off", "unreadable")
_JUNK = (b"<html><body><h1>Bad gateway</h1></body></html>", b"", b" \n \n", b'{"id": "', b"\xff\xfe\x00", b"{}")
_SERVER_ERRORS = ("server_error", "overloaded", "gateway_timeout")


class Provider:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.stats = Stats()
        self._deployments: dict[str, Deployment] = {}
        self._credit_used = 0
        self._loop = asyncio.get_running_loop()

    def configure(self, changes: Json) -> None:
        self.options = replace(self.options, **changes)
        if "credit" in changes:
            self._credit_used = 0
        for name, deployment in self._deployments.items():
            if "daily_quota" in changes or "daily_quota" in (changes.get("per_model") or {}).get(name, {}):
                deployment.calls_today = 0
            deployment.configure(self.options.for_model(name))

    def handle(self, wire: Wire, request: Request, connection: Connection) -> None:
        arrived = time.time()
        self.stats.total.arrive(arrived)
        call = deployment = None
        try:
            call = _read(wire, request)
            self.stats.by_role[call.role] += 1
            deployment = self._deployment(wire, call)
            self.stats.models[call.model].arrive(arrived)
            self._check(call, deployment)
            fault = deployment.draw_fault(call)
            if fault is None or fault in BILLED_FAULTS:
                self._serve(wire, call, deployment, connection, fault)
            else:
                self._fail(wire, connection, fault)
        except Rejection as rejection:
            if call and rejection.cause == "rate_limit":
                self.stats.total.rate_limited += 1
                self.stats.models[call.model].rate_limited += 1
            self._reject(wire, deployment, connection, rejection)

    def _deployment(self, wire: Wire, call: Call) -> Deployment:
        model = SELF_HOSTED if call.model in self.options.self_hosted else MODELS.get(call.model)
        if model is not SELF_HOSTED and call.key != KEYS[wire.NAME]:
            raise Rejection("bad_key")
        # OpenAI's format reaches every model, as it does through a gateway.
        if model is None or (wire is not openai and model.maker != wire.NAME):
            raise Rejection("unknown_model", f"Model: {call.model}")
        if call.model not in self._deployments:
            self._deployments[call.model] = Deployment(model, self.options.for_model(call.model))
        return self._deployments[call.model]

    def _check(self, call: Call, deployment: Deployment) -> None:
        options = deployment.options
        if options.outage:
            raise Rejection("overloaded")
        for name in options.rejected_parameters:
            if name in call.parameters:
                raise Rejection("bad_request", f"Unsupported parameter: '{name}' is not supported with this model.")
        if call.flex and not deployment.model.flex:
            raise Rejection("bad_request", "Invalid service_tier: flex is not available for this model.")
        if (tokens := tokens_in(len(call.prompt.text))) > options.context_tokens:
            raise Rejection("too_long", f"{tokens} tokens > {options.context_tokens} maximum")
        if options.credit is not None and self._credit_used >= options.credit:
            raise Rejection("no_credit")
        if options.daily_quota is not None and deployment.calls_today >= options.daily_quota:
            raise Rejection("daily_quota", limit=options.daily_quota)
        if options.poison and options.poison in call.prompt.text:
            raise Rejection("server_error")

    def _serve(self, wire: Wire, call: Call, deployment: Deployment, connection: Connection, fault: str | None) -> None:
        now = self._loop.time()
        reply = answer(call, deployment.model, deployment.options, fault)
        entries = deployment.cache.look_up(call, reply.usage, now)
        tokens, output_tokens = wire.quota_tokens(call, reply.usage)
        if wire is openai and not deployment.options.counts_cap:
            tokens = reply.usage.input
        deployment.spend.check(deployment.options, now)
        deployment.quota.admit(tokens, now)
        if deployment.options.spend_limit:
            deployment.spend.charge(deployment.model.dollars(reply.usage, call.flex), now)
        deployment.calls_today += 1
        self._credit_used += 1
        self.stats.admit(call.model, tokens, output_tokens)
        self._bill(wire, call, deployment, reply, fault)
        self.stats.fly(call.model, +1)
        if fault in ("hang", "drip"):
            self.stats.by_status[fault] += 1
            connection.on_close = partial(self.stats.fly, call.model, -1)
            if fault == "drip":
                connection.drip()
            return
        fields, headers = wire.reply(call, reply)
        body, model = orjson.dumps(fields), call.model  # So that the parsed request is freed during the wait.
        if deployment.options.hints:
            headers |= wire.limit_headers(deployment.quota.buckets)

        def finish() -> None:
            now = self._loop.time()
            deployment.cache.store(entries, now)
            deployment.quota.charge_output(output_tokens, now)
            self.stats.fly(model, -1)
            self.stats.abandoned += connection.gone
            self._send(connection, 200, body, headers)

        deployment.serve(call, connection, finish)

    def _bill(self, wire: Wire, call: Call, deployment: Deployment, reply: Answer, fault: str | None) -> None:
        if fault:
            self.stats.faults[fault] += 1
        if reply.finish != "refusal" or wire.BILLS_REFUSALS:
            spoiled = fault is not None or reply.finish == "length"
            self.stats.bill(call, reply.usage, deployment.model.dollars(reply.usage, call.flex), spoiled)

    def _fail(self, wire: Wire, connection: Connection, fault: str) -> None:
        turn = self.stats.faults[fault]
        self.stats.faults[fault] += 1
        match fault:
            case "reset":
                self.stats.by_status[fault] += 1
                connection.reset()
            case "junk":
                self._send(connection, 200, _JUNK[turn % len(_JUNK)])
            case "error_in_200":
                self._send(connection, 200, orjson.dumps(wire.ERROR_IN_200))
            case "server_error":
                raise Rejection(_SERVER_ERRORS[turn % len(_SERVER_ERRORS)])
            case _:
                raise Rejection(fault)

    def _reject(self, wire: Wire, deployment: Deployment | None, connection: Connection, rejection: Rejection) -> None:
        hints = deployment is not None and deployment.options.hints
        if not hints:
            rejection.limit = rejection.wait = None
        status, body, headers = wire.error(rejection)
        if deployment and hints and status == 429:
            headers = wire.limit_headers(deployment.quota.buckets) | headers
        if deployment and status == 429 and (delay := deployment.options.rate_limit_latency):
            self._loop.call_later(delay, self._send, connection, status, orjson.dumps(body), headers)
        else:
            self._send(connection, status, orjson.dumps(body), headers)

    def _send(self, connection: Connection, status: int, body: bytes, headers: Headers | None = None) -> None:
        self.stats.by_status[str(status)] += 1
        connection.send(status, body, headers)


def _read(wire: Wire, request: Request) -> Call:
    try:
        return wire.read(request, orjson.loads(request.body))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Rejection("bad_request", f"Malformed request: {error!r}") from error
