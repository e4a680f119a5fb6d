"""Squares numbers for the workers."""

from socketserver import StreamRequestHandler, TCPServer


class Square(StreamRequestHandler):
    def handle(self) -> None:
        self.wfile.write(b"%d" % int(self.rfile.readline()) ** 2)


TCPServer(("", 7000), Square).serve_forever()
