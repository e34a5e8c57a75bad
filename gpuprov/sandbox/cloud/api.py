"""The sandbox's HTTP endpoint: AWS's services, and /_sandbox/ for telling it what to do."""

import json
import re
import time
import traceback
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode
from xml.etree.ElementTree import Element

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug import Request, Response
from werkzeug.test import Client

from gpuprov.sandbox.cloud import (
    access,
    billing,
    events,
    images,
    metrics,
    moto_caches,
    named,
    parameters,
    prices,
    s3,
    wire,
)
from gpuprov.sandbox.cloud.conditions import Conditions
from gpuprov.sandbox.cloud.ec2 import Ec2
from gpuprov.sandbox.cloud.fleet import Fleet
from gpuprov.sandbox.cloud.wire import Call, Refusal

_MAX_CALLS_KEPT = 10_000
_OF_A_ROLE = r"(AWS4-HMAC-SHA256 )?Credential=role/\d+/[\w-]+/(s3|sns)/"
moto_caches.install()


class Api:
    def __init__(self, secret: str, fleet: Fleet, conditions: Conditions) -> None:
        self.secret = secret
        self._fleet = fleet
        self._conditions = conditions
        self._ec2 = Ec2(self._ask_moto_ec2, fleet, conditions)
        self._moto: dict[str, Client] = {}
        self._calls: list[dict[str, Any]] = []
        self._last_used = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._last_used

    def __call__(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        secret, _, path = request.path.lstrip("/").partition("/")
        self._last_used = time.monotonic()
        if secret != self.secret:
            response = Response("Use the URL that `gpuprov sandbox env` prints.", 404)
        elif path.startswith("_sandbox/"):
            response = self._control(path.removeprefix("_sandbox/"), request)
        else:
            response = self._aws(request)
        return response(environ, start_response)

    def for_machines(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        """S3 and SNS alone, as an instance profile would allow. It needs no secret, since it can launch nothing."""
        request = Request(environ)
        is_allowed = re.match(_OF_A_ROLE, request.headers.get("Authorization", ""))
        return (self._aws(request) if is_allowed else Response(status=403))(environ, start_response)

    def _control(self, command: str, request: Request) -> Response:
        if command == "address":
            return Response(f"{self._conditions.caller_address}\n")
        if command == "calls":
            return wire.json_reply(self._calls)
        if command == "states":
            return wire.json_reply({key: instance.state for key, instance in list(self._fleet.instances.items())})
        if command == "faults":
            return wire.json_reply([vars(fault) for fault in self._conditions.faults])
        if request.method == "POST" and command in (
            "notice",
            "cut-connections",
            "reclaim",
            "capacity-returns",
            "time-passes",
        ):
            with self._fleet.lock:
                events.happen(command, json.loads(request.get_data() or "{}"), self._fleet, self._ec2)
        elif request.method == "POST" and command == "conditions":
            try:
                self._conditions.update(json.loads(request.get_data()))
            except (ValueError, TypeError) as error:
                return Response(str(error), 400)
            with self._fleet.lock:
                self._fleet.apply_firewalls()
        elif request.method == "POST" and command == "open-ports":
            with self._fleet.lock:
                self._fleet.host.open_ports.update(map(int, json.loads(request.get_data())))
                machines = [instance.machine for instance in self._fleet.instances.values()]
            for machine in machines:
                machine.open_ports()
        elif request.method == "POST" and command == "reset":
            self._fleet.host.open_ports.clear()
            self._conditions.reset()
            self._ec2.spot.requests.clear()
            self._fleet.reset()
            self._ec2.baked.reset()
            self._ec2.volumes.reset()
            self._ec2.placement.groups.clear()
            self._ec2.kms.grants.clear()
            s3.reset()
            parameters.reset()
            self._calls.clear()
        else:
            return Response("No such sandbox command.", 404)
        return wire.json_reply({})

    def _aws(self, request: Request) -> Response:
        call = None
        try:
            call = Call.read(request)
            with self._fleet.lock:
                self._calls.append(
                    {
                        "service": call.service,
                        "region": call.region,
                        "action": call.action,
                        "params": call.params,
                        "time": time.time(),
                        "by_gpuprov": "gpuprov" in request.headers.get("User-Agent", ""),
                        "by_machine": "Credential=role/" in request.headers["Authorization"],
                        "resources": named.resources(call, self._fleet, self._ec2),
                    }
                )
                del self._calls[:-_MAX_CALLS_KEPT]
                fault = self._conditions.take_fault(call)
            if not fault:
                return self._answer(call)
            fault.wait_for_the_rest()
            try:
                reply = self._answer(call) if fault.after_effect or not fault.code else None
            finally:
                time.sleep(fault.delay)
            if fault.code or not reply:
                raise Refusal(fault.code or "", fault.message, fault.status)
            return reply
        except Refusal as refusal:
            return wire.refusal_reply(refusal, call)
        except Exception as error:
            traceback.print_exc()
            return wire.refusal_reply(Refusal("NotInSandbox", f"The sandbox cannot do this: {error!r}"), call)

    def _answer(self, call: Call) -> Response:
        with self._fleet.lock:
            if call.service == "ec2":
                return wire.xml_reply(self._ec2.answer(call))
            if (call.service, call.action) == ("sts", "GetCallerIdentity"):
                caller = {"Account": wire.ACCOUNT, "Arn": self._conditions.caller_arn, "UserId": "SANDBOX"}
                return wire.xml_reply(wire.element("GetCallerIdentityResponse", {"GetCallerIdentityResult": caller}))
            if (call.service, call.action) == ("pricing", "GetProducts"):
                return wire.json_reply(prices.get_products(call))
            if (call.service, call.action) == ("monitoring", "GetMetricStatistics"):
                return wire.json_reply(metrics.get_statistics(call, self._fleet))
            if (call.service, call.action) == ("ce", "GetCostAndUsage"):
                return wire.json_reply(billing.get_cost_and_usage(call, self._conditions))
            if call.service == "ssm":
                parameters.check(call)
            if call.action == "GetParametersByPath" and parameters.is_plain_listing(call):
                return wire.json_reply(parameters.page_under(call))
            if call.service == "kms":
                return wire.json_reply(self._ec2.kms.answer(call))
            if call.service == "servicequotas" and call.action.endswith("ServiceQuota"):
                return wire.json_reply(self._ec2.capacity.service_quota(call))
            if reply := access.answer(call, self._fleet):
                return reply
            if call.action == "GetParameter" and call.params["Name"].startswith("/aws/"):
                return wire.json_reply(images.public_parameter(self._conditions, call.region, call.params["Name"]))
            if call.service == "s3":
                return s3.answer(call)
            # Topics have no subscribers, which moto would call over the network.
            if call.service in ("ssm", "sts") or (call.service == "sns" and call.action in ("CreateTopic", "Publish")):
                return self._ask_moto(call)
        raise Refusal("NotInSandbox", f"The sandbox has no {call.service}:{call.action}.")

    def _ask_moto(self, call: Call) -> Response:
        if call.service not in self._moto:
            app = create_backend_app(call.service)
            app.testing = True
            self._moto[call.service] = Client(app)
        body = json.dumps(call.params) if call.is_json else urlencode(call.params)
        headers = {name: value for name, value in call.headers.items() if name != "Host"}
        # In process: the host name only tells moto the region.
        answer = self._moto[call.service].post(
            "/", base_url=f"https://{call.service}.{call.region}.amazonaws.com", data=body, headers=headers
        )
        return Response(answer.get_data(), answer.status_code, content_type=answer.content_type)

    def _ask_moto_ec2(self, call: Call) -> Element:
        answer = self._ask_moto(call)
        document = wire.parse_xml(answer.get_data())
        if answer.status_code >= 300:
            raise Refusal(document.findtext(".//Code", ""), document.findtext(".//Message", ""), answer.status_code)
        return document
