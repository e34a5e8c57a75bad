"""The CLI in a process of its own, forked from one that has done the slow imports."""

import functools
import gc
import importlib
import os
import pkgutil
import sys

import boto3
from botocore import hooks
from botocore.loaders import JSONFileLoader, Loader
from botocore.retries.standard import ExponentialBackoff

import gpuprov
from gpuprov.bootstrap import render
from gpuprov.cli.main import main
from gpuprov.core import templates
from gpuprov.core.model import MachineUrls
from gpuprov.gpu.container_frameworks import container_data
from gpuprov.gpu.library_data import all_libraries
from gpuprov.gpu.logs.causes import log_rules
from gpuprov.gpu.logs.fixes import fixes
from gpuprov.profile.resolve import resolve
from gpuprov.profile.stack import stack_of
from tests.support.library import SHIPPED_ONLY

for module in pkgutil.walk_packages(gpuprov.__path__, "gpuprov."):
    if not module.name.startswith(("gpuprov.sandbox.", "gpuprov.__main__")):
        importlib.import_module(module.name)

# gpuprov imports these at their first use. Poetry is left out: it adds to sys.path, which each fork resets.
for name in ("paramiko", "pathspec", "tomli", "tomli_w", "zopfli.gzip", "typer._adapters", "_strptime"):
    importlib.import_module(name)

# Parsing EC2's service model is most of a short command's time.
_load = functools.cache(functools.partial(JSONFileLoader.load_file, JSONFileLoader()))
JSONFileLoader.load_file = lambda _, path: _load(path)
_list_services = functools.cache(Loader().list_available_services)
Loader.list_available_services = lambda _, type_name: _list_services(type_name)
# Each session would work these out again for some hundred handlers and events.
hooks.accepts_kwargs = functools.cache(hooks.accepts_kwargs)
_alias = hooks.EventAliaser(None)._alias_event_name
hooks.EventAliaser._alias_event_name = lambda _, name: _alias(name)
for service in ("sts", "ssm", "pricing", "service-quotas", "ec2"):
    client = boto3.Session("key", "secret").client(service, "us-east-1")
client.get_paginator("describe_instances")

# The SDK would pause for seconds before it repeats a call that a test has made fail.
ExponentialBackoff.delay_amount = lambda *_: 0

# Once through what is compiled or parsed at first use.
_steps = render.Bootstrap(stack_of(resolve("g2", SHIPPED_ONLY)), "", "", MachineUrls("", "", ""))
render.cloud_init(_steps)
render.ssh_script(_steps)
for name in templates._shell().list_templates(extensions=["j2"]):
    if not name.endswith(".yaml.j2"):
        templates._shell().get_template(name)
for table in (all_libraries, container_data, log_rules, fixes):
    table()
gc.freeze()


def run(arguments, environment, cwd, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY if descriptor else os.O_RDONLY), descriptor)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.argv = ["gpuprov", *arguments]
    main()
