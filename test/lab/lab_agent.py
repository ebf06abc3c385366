"""Ansible's way into a guest, which has no network: ansible.test.js runs each script that it posts."""
import json
import shlex
import shutil
import tempfile
import urllib.request

from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: lab_agent
short_description: Runs commands in a guest of the lab
options:
  url: {description: Where scripts are posted, vars: [name: lab_url]}
  share: {description: The folder that is /lab in the guest, vars: [name: lab_share]}
"""


class Connection(ConnectionBase):
    transport = "lab_agent"
    has_pipelining = True

    def _connect(self):
        return self

    def close(self):
        pass

    def exec_command(self, cmd, in_data=None, sudoable=True):
        with tempfile.NamedTemporaryFile(dir=self.get_option("share"), buffering=0) as stdin:
            stdin.write(in_data or b"")
            script = f"{cmd} </lab/{stdin.name.rsplit('/', 1)[1]}"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            result = json.load(direct.open(self.get_option("url"), script.encode()))
        return result["status"], result["stdout"].encode(), result["stderr"].encode()

    def put_file(self, in_path, out_path):
        shutil.copy(in_path, self.get_option("share") + "/put")
        self.exec_command(f"cp /lab/put {shlex.quote(out_path)}")

    def fetch_file(self, in_path, out_path):
        raise NotImplementedError
