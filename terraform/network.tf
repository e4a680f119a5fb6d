resource "aws_vpc" "cluster" {
  cidr_block = var.host_subnet
  tags       = { Name = var.name }
}

resource "aws_subnet" "hosts" {
  vpc_id                  = aws_vpc.cluster.id
  cidr_block              = var.host_subnet
  availability_zone       = var.availability_zone
  map_public_ip_on_launch = true
  tags                    = { Name = var.name }
}

resource "aws_internet_gateway" "cluster" {
  vpc_id = aws_vpc.cluster.id
}

resource "aws_route" "outside" {
  route_table_id         = aws_vpc.cluster.main_route_table_id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.cluster.id
}

resource "aws_security_group" "hosts" {
  name        = "${var.name}-hosts"
  description = "Every host of the cluster"
  vpc_id      = aws_vpc.cluster.id
}

resource "aws_security_group" "control" {
  name        = "${var.name}-control"
  description = "The API server and the registry"
  vpc_id      = aws_vpc.cluster.id
}

locals {
  # Packets between pods keep the pods' addresses, so naming the hosts' group would not let them through.
  inside     = toset([var.host_subnet, var.pod_subnet])
  user_ports = { api = [6443, 6443], registry = [5000, 5001], gateway = [30443, 30445] }
  user_rules = {
    for pair in setproduct(keys(local.user_ports), setunion(var.operator_networks, var.user_networks)) :
    join(" ", pair) => { ports = local.user_ports[pair[0]], network = pair[1] }
  }
}

resource "aws_vpc_security_group_ingress_rule" "inside" {
  for_each          = local.inside
  security_group_id = aws_security_group.hosts.id
  cidr_ipv4         = each.value
  ip_protocol       = "-1"
}

resource "aws_vpc_security_group_ingress_rule" "ssh" {
  for_each          = var.operator_networks
  security_group_id = aws_security_group.hosts.id
  cidr_ipv4         = each.value
  ip_protocol       = "tcp"
  from_port         = 22
  to_port           = 22
}

resource "aws_vpc_security_group_ingress_rule" "users" {
  for_each          = local.user_rules
  security_group_id = aws_security_group.control.id
  cidr_ipv4         = each.value.network
  ip_protocol       = "tcp"
  from_port         = each.value.ports[0]
  to_port           = each.value.ports[1]
}

resource "aws_vpc_security_group_egress_rule" "outbound" {
  for_each          = setunion(local.inside, var.outbound_networks)
  security_group_id = aws_security_group.hosts.id
  cidr_ipv4         = each.value
  ip_protocol       = "-1"
}
