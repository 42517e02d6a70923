"""The greeter as a web service."""

import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        greeting = subprocess.run(["sh", "greet.sh"], capture_output=True)
        self.send_response(500 if greeting.returncode else 200)
        self.end_headers()
        self.wfile.write(greeting.stdout + greeting.stderr)


server = HTTPServer(("127.0.0.1", 0), Greeter)
Path("port").write_text(str(server.server_port))
server.serve_forever()
