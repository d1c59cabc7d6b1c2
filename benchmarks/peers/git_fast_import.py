"""Commit a run folder through `git fast-import`, git's quickest way in. Usage: REPOSITORY FOLDER"""

import os
import subprocess
import sys

from run_files import run_files

repository, folder = sys.argv[1:]
git = subprocess.Popen(["git", "-C", repository, "fast-import", "--quiet"], stdin=subprocess.PIPE)
name = os.path.basename(folder).encode()
git.stdin.write(b"commit refs/runs/%s\ncommitter b <b@example.com> 0 +0000\ndata 0\n" % name)
for path, data in run_files(folder):
    git.stdin.write(b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data), data))
git.stdin.close()
sys.exit(git.wait())
