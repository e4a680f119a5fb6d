data "aws_ami" "debian" {
  count       = var.ami == null ? 1 : 0
  owners      = ["136693071363"] # the Debian project
  most_recent = true

  filter {
    name   = "name"
    values = ["debian-13-amd64-*"]
  }
}

locals {
  gpu_hosts = merge([
    for pool, settings in var.gpu_pools : {
      for number in range(settings.count) :
      "${pool}-${number + 1}" => {
        group = "workers", instance_type = settings.instance_type, disk_gib = settings.disk_gib, ami = settings.ami
      }
    }
  ]...)
  hosts = merge(local.gpu_hosts, {
    head = { group = "control", instance_type = var.control_instance_type, disk_gib = var.control_disk_gib, ami = null }
    nas  = { group = "storage", instance_type = var.storage_instance_type, disk_gib = 30, ami = null }
  })
}

resource "aws_key_pair" "operator" {
  key_name   = var.name
  public_key = var.ssh_public_key
}

resource "aws_instance" "host" {
  for_each = local.hosts

  ami                    = coalesce(each.value.ami, var.ami, one(data.aws_ami.debian[*].id))
  instance_type          = each.value.instance_type
  key_name               = aws_key_pair.operator.key_name
  subnet_id              = aws_subnet.hosts.id
  vpc_security_group_ids = concat([aws_security_group.hosts.id], each.value.group == "control" ? [aws_security_group.control.id] : [])
  # Nodes forward their pods' packets.
  source_dest_check = each.value.group == "storage"
  user_data         = file("${path.module}/cloud-init.cfg")
  tags              = { Name = "${var.name}-${each.key}" }

  # One hop keeps pods from the metadata service.
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  root_block_device {
    volume_type = "gp3"
    volume_size = each.value.disk_gib
    encrypted   = true
  }

  # Either would replace or restart a host under its jobs.
  lifecycle {
    ignore_changes = [ami, user_data]
  }

  depends_on = [aws_route.outside]
}

# Certificates and users' kubeconfigs hold this address, so it must outlast a stop of the host.
resource "aws_eip" "control" {
  instance = aws_instance.host["head"].id
  domain   = "vpc"
}

# Apart from its host, so that the data outlasts it.
resource "aws_ebs_volume" "shared" {
  availability_zone = var.availability_zone
  size              = var.storage_gib
  type              = "gp3"
  throughput        = var.storage_mib_per_second
  iops              = var.storage_iops
  encrypted         = true
  final_snapshot    = var.keep_final_snapshot
  tags              = { Name = "${var.name}-shared" }
}

resource "aws_volume_attachment" "shared" {
  volume_id                      = aws_ebs_volume.shared.id
  instance_id                    = aws_instance.host["nas"].id
  device_name                    = "/dev/sdf"
  stop_instance_before_detaching = true
}
