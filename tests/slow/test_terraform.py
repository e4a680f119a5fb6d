"""terraform/ under OpenTofu and the real AWS provider, against moto, in a network namespace with only loopback."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from jobkit_ops.bundle import conda
from jobkit_ops.bundle.cache import built
from jobkit_ops.bundle.pins import locked_files
from jobkit_ops.lab import requirements
from tests.support import PROGRAMS, PROJECT, cannot_run, eventually, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
MOTO = "http://127.0.0.1:5555"
OPERATOR, USERS = "203.0.113.7/32", "198.51.100.0/24"
# In one thread: moto's own server answers 500 when requests overlap.
SERVE = """
from moto.server import DomainDispatcherApplication, create_backend_app, run_simple
run_simple("127.0.0.1", 5555, DomainDispatcherApplication(create_backend_app))
"""
TO_MOTO = f"""
provider "aws" {{
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  max_retries                 = 1
  endpoints {{
    ec2 = "{MOTO}"
  }}
}}
"""
DEBIAN = {
    "ami_id": "ami-13131313",
    "name": "debian-13-amd64-20260101-1",
    "owner_id": "136693071363",
    "public": True,
    "state": "available",
    "image_type": "machine",
    "architecture": "x86_64",
    "virtualization_type": "hvm",
    "root_device_type": "ebs",
    "root_device_name": "/dev/sda1",
    "description": "Stand-in",
    "hypervisor": "xen",
    "platform": None,
    "sriov": "simple",
    "image_location": "none",
}


class Cloud:
    def __init__(self, folder, tools, pid):
        self.folder, self._pid = folder, pid
        self._environment = {
            "AWS_ACCESS_KEY_ID": "none",
            "AWS_SECRET_ACCESS_KEY": "none",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "PATH": f"{tools / 'bin'}:{PROGRAMS}:/usr/bin:/bin",
            "HOME": folder,
            "LANG": "C.UTF-8",
        }

    def run(self, *command, **options):
        variables = [f"{name}={value}" for name, value in self._environment.items()]
        return run("nsenter", f"--target={self._pid}", "--net", "env", "-i", *variables, *command, **options)

    def tofu(self, action, *words, **options):
        return self.run("tofu", f"-chdir={self.folder / 'terraform'}", action, "-no-color", *words, **options)

    def inventory(self, **options):
        return self.run("ansible-inventory", "-i", self.folder / "inventories/terraform", "--list", **options)

    def describe(self, *kinds):
        script = (
            f"import boto3, json, sys; ec2 = boto3.client('ec2', 'eu-west-1', endpoint_url='{MOTO}');"
            "print(json.dumps([getattr(ec2, f'describe_{kind}')() for kind in sys.argv[1:]], default=str))"
        )
        return {k: v for reply in json.loads(self.run("python", "-c", script, *kinds).stdout) for k, v in reply.items()}


def instances(described):
    found = [instance for reservation in described["Reservations"] for instance in reservation["Instances"]]
    return {
        next(tag["Value"] for tag in instance["Tags"] if tag["Key"] == "Name").removeprefix("jobkit-"): instance
        for instance in found
        if instance["State"]["Name"] != "terminated"
    }


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    if obstacle := requirements.obstacle():
        cannot_run(obstacle)
    folder = tmp_path_factory.mktemp("cloud")
    tools = built("terraform", locked_files("conda", "terraform"), lambda to: conda.unpack_programs("terraform", to))
    shutil.copytree(PROJECT / "inventories/terraform", folder / "inventories/terraform")
    module = folder / "terraform"
    module.mkdir()
    # Not the whole folder, which may hold an operator's own state.
    for file in (*PROJECT.glob("terraform/*.tf"), PROJECT / "terraform/cloud-init.cfg"):
        shutil.copy(file, module)
    (module / "moto_override.tf").write_text(TO_MOTO)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    example = (PROJECT / "terraform/terraform.tfvars.example").read_text()
    (module / "terraform.tfvars").write_text(re.sub('ssh-ed25519[^"]*', (folder / "key.pub").read_text()[:-1], example))
    (folder / "images.json").write_text(json.dumps([DEBIAN]))

    serve = f"ip link set lo up && MOTO_AMIS_PATH={folder}/images.json exec {sys.executable} -c '{SERVE}'"
    with (folder / "moto.log").open("w") as log:
        moto = subprocess.Popen(["unshare", "--net", "sh", "-c", serve], stdout=log, stderr=log)
    try:
        eventually(lambda: "Running on" in (folder / "moto.log").read_text() or moto.poll() is not None, "moto")
        assert moto.poll() is None, (folder / "moto.log").read_text()
        cloud = Cloud(folder, tools, moto.pid)
        assert [
            link["ifname"] for link in json.loads(cloud.run("ip", "-json", "link", "show", "up").stdout) if link
        ] == ["lo"]
        (provider,) = {file.resolve() for file in tools.rglob("terraform-provider-aws_v*")}
        address = re.search(r"provider\[(\S+)\]", cloud.tofu("providers").stdout)[1]
        plugins = folder / "plugins" / address / re.search(r"_v([\d.]+)", provider.name)[1] / "linux_amd64"
        plugins.mkdir(parents=True)
        (plugins / provider.name).symlink_to(provider)
        cloud.tofu("init", f"-plugin-dir={folder / 'plugins'}")
        yield cloud
    finally:
        moto.kill()
        moto.wait()


def test_the_module_is_formatted(cloud):
    cloud.run("tofu", "fmt", "-check", "-diff", PROJECT / "terraform")


def test_the_whole_internet_is_refused(cloud):
    result = cloud.tofu("plan", '-var=operator_networks=["0.0.0.0/0"]', '-var=user_networks=["me"]', check=False)
    assert result.returncode != 0
    assert " ".join(result.stderr.split()).count("not the whole internet") == 2


@pytest.mark.parametrize(
    ("setting", "message"),
    [("storage_mib_per_second=1501", "a quarter of storage_iops"), ("storage_gib=10", "500 for each GiB")],
)
def test_a_speed_that_the_disk_cannot_have_is_refused(cloud, setting, message):
    result = cloud.tofu("plan", f"-var={setting}", check=False)
    assert result.returncode != 0
    assert message in " ".join(result.stderr.split())


def test_plan_apply_inventory_and_destroy(cloud):
    assert "Run `terraform apply` there first" in " ".join(cloud.inventory(check=False).stderr.split())
    cloud.tofu("plan", "-out=plan")
    cloud.tofu("apply", "plan")

    described = cloud.describe("instances", "security_groups", "volumes", "addresses")
    hosts = instances(described)
    assert {host["ImageId"] for host in hosts.values()} == {DEBIAN["ami_id"]}
    rules = {group["GroupId"]: group["IpPermissions"] for group in described["SecurityGroups"]}
    reachable = {
        name: {
            (network["CidrIp"], rule.get("FromPort"), rule.get("ToPort"))
            for interface in host["NetworkInterfaces"]
            for group in interface["Groups"]
            for rule in rules[group["GroupId"]]
            for network in rule["IpRanges"]
            if not network["CidrIp"].startswith("10.")
        }
        for name, host in hosts.items()
    }
    ssh = {(OPERATOR, 22, 22)}
    services = {
        (network, *ports) for network in (OPERATOR, USERS) for ports in ((6443, 6443), (5000, 5001), (30443, 30445))
    }
    assert reachable == {"head": ssh | services, "nas": ssh, "gpu-1": ssh, "gpu-2": ssh}

    inventory = json.loads(cloud.inventory().stdout, object_hook=lambda value: value.get("__ansible_unsafe", value))
    variables = inventory["_meta"]["hostvars"]
    groups = {group: inventory[group]["hosts"] for group in ("control", "storage", "workers")}
    assert groups == {"control": ["head"], "storage": ["nas"], "workers": ["gpu-1", "gpu-2"]}
    for name, host in hosts.items():
        assert variables[name]["ansible_host"] == host["PublicIpAddress"]
        assert variables[name]["cluster_address"] == host["PrivateIpAddress"]
    assert variables["gpu-1"]["cluster_public_address"] == described["Addresses"][0]["PublicIp"]
    (shared,) = (volume for volume in described["Volumes"] if volume["Size"] == 1000)
    assert (shared["Throughput"], shared["Iops"]) == (500, 6000)
    assert shared["Attachments"][0]["InstanceId"] == hosts["nas"]["InstanceId"]
    assert variables["nas"]["nfs_server_device"].endswith(shared["VolumeId"].replace("-", ""))
    settings = "".join(file.read_text() for file in PROJECT.glob("roles/*/defaults/main.yml"))
    assert [name for name in variables["nas"] if not name.startswith("ansible_") and f"\n{name}:" not in settings] == []

    print(cloud.tofu("plan", "-out=plan", '-var=gpu_pools={gpu={instance_type="g6.2xlarge",count=3}}').stdout)
    changes = json.loads(cloud.tofu("show", "-json", "plan").stdout)["resource_changes"]
    touched = {change["address"]: change["change"]["actions"] for change in changes}
    assert {name: to for name, to in touched.items() if to != ["no-op"]} == {'aws_instance.host["gpu-3"]': ["create"]}

    cloud.tofu("plan", "-out=plan", "-var=storage_mib_per_second=1000", "-var=storage_iops=8000")
    changes = json.loads(cloud.tofu("show", "-json", "plan").stdout)["resource_changes"]
    (disk,) = (change["change"] for change in changes if change["change"]["actions"] != ["no-op"])
    assert (disk["actions"], disk["after"]["throughput"], disk["after"]["iops"]) == (["update"], 1000, 8000)

    cloud.tofu("destroy", "-auto-approve")
    left = cloud.describe("instances", "vpcs", "addresses", "snapshots")
    assert (instances(left), left["Addresses"]) == ({}, [])
    assert all(vpc["IsDefault"] for vpc in left["Vpcs"])
    assert shared["VolumeId"] in {snapshot["VolumeId"] for snapshot in left["Snapshots"]}
