"""The manifests against a real API server, and their commands as processes. No pod is run."""

import os
import re
import secrets
import shlex
import subprocess

import pytest
import yaml

import rmtdist as rd
from rmtdist.sweeps import DONE

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def manifests(program, deploy):
    return subprocess.check_output(
        [program("kubectl"), "kustomize", deploy / "kubernetes"], text=True
    )


@pytest.fixture(scope="module")
def certificate(program, deploy, tmp_path_factory):
    """The folder of a certificate made by the command in the docs."""
    program("openssl")
    folder = tmp_path_factory.mktemp("tls")
    page = (deploy.parent / "docs/deployment.md").read_text("utf-8").replace("\\\n", "")
    (line,) = re.findall("^openssl .*", page, re.MULTILINE)
    subprocess.run(shlex.split(line), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def dry_run(program, servers, certificate, deploy, tmp_path_factory):
    etcd, server, kubectl = map(program, ("etcd", "kube-apiserver", "kubectl"))
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    (folder / "config").touch()
    data, peer, port = servers.free_ports(3)
    data, peer = f"http://127.0.0.1:{data}", f"http://127.0.0.1:{peer}"
    servers.start(
        etcd,
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={data}",
        f"--advertise-client-urls={data}",
        f"--listen-peer-urls={peer}",
    )
    servers.start(
        server,
        f"--etcd-servers={data}",
        f"--cert-dir={folder}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        f"--token-auth-file={folder}/tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=test",
        f"--service-account-key-file={certificate}/tls.key",
        f"--service-account-signing-key-file={certificate}/tls.key",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--endpoint-reconciler-type=none",
    )

    def call(*words, text=None):
        connection = [
            f"--kubeconfig={folder}/config",
            f"--cache-dir={folder}/cache",
            f"--server=https://127.0.0.1:{port}",
            f"--certificate-authority={folder}/apiserver.crt",
            f"--token={token}",
        ]
        line = [kubectl, *connection, *words]
        return subprocess.run(line, input=text, text=True, capture_output=True)

    servers.wait_until(lambda: call("get", "--raw=/readyz").returncode == 0)
    # A dry run does not create the namespace that its other objects need.
    call("apply", "-f", deploy / "kubernetes/namespace.yaml").check_returncode()
    strictly = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    return lambda text: call("apply", *strictly, "-f", "-", text=text)


def pods(manifests):
    """Each pod's template, by the name of its one container."""
    specs = [item.get("spec", {}) for item in yaml.safe_load_all(manifests)]
    specs = [spec.get("jobTemplate", {}).get("spec", spec) for spec in specs]
    templates = [spec["template"] for spec in specs if "template" in spec]
    return {pod["spec"]["containers"][0]["name"]: pod for pod in templates}


def command_of(pod):
    (container,) = pod["spec"]["containers"]
    return container["command"] + container["args"]


def of_kind(manifests, kind):
    return [item for item in yaml.safe_load_all(manifests) if item["kind"] == kind]


def test_the_api_server_accepts_every_object(dry_run, manifests):
    done = dry_run(manifests)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("(server dry run)") == len(list(yaml.safe_load_all(manifests))) == 9


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("concurrencyPolicy:", "concurencyPolicy:", "unknown field"),
        ("0 2 * * *", "0 25 * * *", "spec.schedule"),
        ("runAsUser: 10001", "runAsUser: 0", "PodSecurity"),
    ],
)
def test_the_api_server_refuses_a_mistake(dry_run, manifests, right, wrong, complaint):
    done = dry_run(manifests.replace(right, wrong))
    assert done.returncode != 0
    assert complaint in done.stderr


def test_the_policy_covers_every_pod_and_the_service_finds_the_scheduler(manifests):
    def chosen(labels):
        everyone = pods(manifests).items()
        return {
            name for name, pod in everyone if labels.items() <= pod["metadata"]["labels"].items()
        }

    (policy,), (service,) = of_kind(manifests, "NetworkPolicy"), of_kind(manifests, "Service")
    selector = policy["spec"]["podSelector"]
    assert chosen(selector["matchLabels"]) == {"scheduler", "worker", "driver"}
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": selector}]}]
    assert chosen(service["spec"]["selector"]) == {"scheduler"}
    assert service["spec"].get("type", "ClusterIP") == "ClusterIP"


def test_the_commands_parse_and_name_the_service(manifests, parse):
    (service,) = of_kind(manifests, "Service")
    port = service["spec"]["ports"][0]["port"]
    address = f"tls://{service['metadata']['name']}:{port}"
    given = {name: parse(*command_of(pod)) for name, pod in pods(manifests).items()}
    assert given["scheduler"]["port"] == str(port)
    assert given["worker"]["scheduler"] == given["driver"]["scheduler"] == address


def test_the_commands_run_the_workflow_over_tls(
    manifests, program, servers, certificate, deploy, tmp_path
):
    port, dashboard = servers.free_ports(2)
    here = {
        "$(POD_IP)": "127.0.0.1",
        "rmtdist-scheduler": "127.0.0.1",
        "--port=8786": f"--port={port}",
        "127.0.0.1:8786": f"127.0.0.1:{port}",
        "127.0.0.1:8787": f"127.0.0.1:{dashboard}",
        "/etc/rmtdist/tls": str(certificate),
        "/etc/rmtdist/workflow": str(deploy / "kubernetes"),
    }
    for there, local in here.items():
        manifests = manifests.replace(there, local)
    maps = of_kind(manifests, "ConfigMap")
    (settings,) = [item["data"] for item in maps if "settings" in item["metadata"]["name"]]
    lines = {name: command_of(pod) for name, pod in pods(manifests).items()}
    lines = {name: [program(first), *rest] for name, (first, *rest) in lines.items()}
    options = {"env": os.environ | settings, "cwd": tmp_path}
    servers.start(*lines["scheduler"], **options)
    servers.start(*lines["worker"], **options)
    servers.wait_until(lambda: "Registered to" in servers.log.read_text())

    driver = [*lines["driver"], "--set=store=nightly.zarr"]
    stranger = subprocess.run(driver, cwd=tmp_path, capture_output=True, text=True)
    assert stranger.returncode != 0
    assert not (tmp_path / "nightly.zarr").exists()
    done = subprocess.run(driver, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    assert (rd.open_results(tmp_path / "nightly.zarr").status == DONE).all()
    assert (tmp_path / "nightly.png").exists()
