from ipaddress import ip_network

import pytest

from tickwheel.domain.webhook.addresses import refusal

LOOPBACK = [ip_network("127.0.0.0/8")]

NOT_PUBLIC = """
    127.0.0.1 127.0.0.1:8080 127.0.0.1. 127.1 2130706433 0x7f000001 0X7F.1 0177.0.0.1 0 0.0.0.0
    10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 169.254.169.254 168.63.129.16
    192.0.0.192 192.0.2.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    localhost LocalHost:80 localhost. app.localhost
    :: ::1 [::1] [::1]:443 [0:0:0:0:0:0:0:1] fe80::1%eth0 [fe80::1%25eth0] fd00::1 fec0::1 ff02::1
    ::ffff:127.0.0.1 [::FFFF:a00:1] ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1
    2002:7f00:1:: 2001::1 2001:db8::1
    \uff11\uff12\uff17\u3002\uff10\uff0e0.1
"""
PUBLIC_OR_NAMES = """
    8.8.8.8 8.8.8.8:53 172.32.0.1 100.128.0.1 223.255.255.255 134744072 [2606:4700::1111]:443
    ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808::
    example.com internal:8080 localhost.example.com notlocalhost 127.0.0.1.example.com 1.cafe
"""


@pytest.mark.parametrize("host", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused_in_any_spelling(host):
    assert "TICKWHEEL_ALLOW_TARGETS" in refusal(host, [])


@pytest.mark.parametrize("host", [*PUBLIC_OR_NAMES.split(), "", "[", "1\0", ":::"])
def test_public_addresses_and_names_pass(host):
    assert refusal(host, []) is None


@pytest.mark.parametrize("host", ["127.0.0.1", "127.9:80", "localhost", "[::ffff:127.0.0.1]"])
def test_an_allowed_network_may_be_called(host):
    assert refusal(host, LOOPBACK) is None


@pytest.mark.parametrize("host", ["10.0.0.1", "::1", "64:ff9b::127.0.0.1", "2002:7f00:1::"])
def test_allowing_one_network_allows_no_other(host):
    assert refusal(host, LOOPBACK)


def test_the_refusal_shows_the_real_address_and_a_network_that_would_allow_it():
    message = refusal("0xa.1:80", [])
    assert "`0xa.1` (10.0.0.1)" in message
    assert refusal("0xa.1:80", [ip_network(message.split()[-1])]) is None
