"""Have the reporter write on Python's documentation, served on loopback, and list its claims.

    python benchmarks/quality/site_report.py /usr/share/doc/python3.11/html report.html

The folder is that of Debian's python3.11-doc. No search engine takes part: every page is reached
by links from the one that the topic names. The reranker is on, as it is in `depute run`.
"""

import argparse
import threading
from functools import partial
from http.server import ThreadingHTTPServer
from pathlib import Path

from site_questions import NoSearch, Quiet

from depute import run_sync
from depute.agents import reporter
from depute.research import Reranker, save_report

TOPIC = "Python's tempfile module: temporary files, temporary directories, and clean-up"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("report", type=Path)
    parser.add_argument("--model", default="local")
    parser.add_argument("--topic", default=TOPIC)
    parser.add_argument("--start", default="library/tempfile.html")
    args = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=args.site))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    host = f"127.0.0.1:{server.server_port}"
    agent = reporter(search=NoSearch(), allow_hosts=[host], reranker=Reranker())
    result = run_sync(agent, f"{args.topic} http://{host}/{args.start}", model=args.model)
    print(result.answer or result.error)
    print(f"\n{result.status}: {result.model_calls} requests, {result.usage}, run {result.run}")
    save_report(result, args.report)


if __name__ == "__main__":
    main()
