"""Finds the server by its stable name, ROLE-INDEX.JOB, which resolves before this program starts."""

import os
import socket
import time

number = int(os.environ["JOBKIT_INDEX"])
server = socket.gethostbyname(f"server-0.{os.environ['JOBKIT_JOB']}")
while True:
    try:
        connection = socket.create_connection((server, 7000))
        break
    except ConnectionRefusedError:  # the server's program may still be starting
        time.sleep(0.1)
connection.sendall(b"%d\n" % number)
print(f"the server says {number} * {number} = {connection.recv(100).decode()}")
