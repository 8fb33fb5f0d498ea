"""A client of the members' socket that does not keep to what `quietus` would send."""

import os
import socket
import sys

JOB = b"quietus-access 1\nrequest kind=job\njob gpus=none\nend\n"


def connect():
    """The connection, and root's first word."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect("/run/quietus.sock")
    return connection, connection.recv(4096).decode()


def command(*words):
    connection, _ = connect()
    lines = "".join(f"word text={word}\n" for word in words)
    connection.send(f"quietus-access 1\nrequest kind=command\n{lines}end\n".encode())
    for pipe in socket.recv_fds(connection, 1, 2)[1]:
        sys.stdout.write(os.fdopen(pipe).read())
    sys.exit(int(connection.recv(100)[1:]))


def send(text):
    connection, _ = connect()
    connection.send(text.encode())
    print(connection.recv(4096).decode())


def hold(count):
    """Asks for a job on each of many connections. Prints how many got one, and each reason for a refusal."""
    connections, answers = [], []
    for _ in range(int(count)):
        connection, answer = connect()
        connections.append(connection)
        answers.append(answer)
    for index, connection in enumerate(connections):
        if answers[index][0] == "H":
            connection.send(JOB)
            while (answer := connection.recv(1 << 17).decode())[0] not in "AR":
                pass
            answers[index] = answer
    print(sum(answer[0] == "A" for answer in answers), *sorted({a[1:] for a in answers if a[0] == "R"}), sep="; ")
    sys.stdout.flush()
    os._exit(0)  # To close the job's connection any earlier would have this process killed.


{"command": command, "send": send, "hold": hold}[sys.argv[1]](*sys.argv[2:])
