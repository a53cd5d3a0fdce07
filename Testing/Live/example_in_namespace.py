"""Run by `test_igtl_peers.py` inside a new network namespace: starts an example server and prints what it sends."""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import time

from USQualityGuidanceLib.io.igtl.address import LOOPBACK
from USQualityGuidanceLib.io.igtl.client import IgtlClient, LinkChange
from USQualityGuidanceLib.io.igtl.content import POSE_KINDS, read_image, read_poses, read_text

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def first_message(command):
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    client, end_s = IgtlClient(LOOPBACK, int(command[1])), time.monotonic() + 30
    try:
        while time.monotonic() < end_s:
            for item in client.receive(0.1):
                if not isinstance(item, LinkChange):
                    return item
        raise TimeoutError(command)
    finally:
        server.kill()
        server.wait()
        client.close()


def described(message):
    if message.kind == "IMAGE":
        image = read_image(message)
        return [image.pixels.shape, int(image.pixels.sum()), image.image_to_world.tolist()]
    if message.kind in POSE_KINDS:
        return {pose.name: pose.matrix.tolist() for pose in read_poses(message)}
    return read_text(message)


def main():
    # The examples listen on every address, so loopback must be the only one there is.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this network namespace has more than loopback")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    messages = [first_message(command) for command in json.loads(sys.argv[1])]
    print(json.dumps({message.kind: described(message) for message in messages}))


if __name__ == "__main__":
    main()
