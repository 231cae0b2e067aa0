"""Validates every design under a folder: python batch_validation.py FOLDER SUMMARY.csv [HOST:PORT]"""

import sys

from metalith import validate_all, write_summary
from metalith_client import connect

folder, summary, *server = sys.argv[1:]
with connect(*server) as models:
    results = list(validate_all(folder, models, trials=20))
write_summary(summary, results)

failed = [result for result in results if result.get("error") or result["misses"]]
for result in failed:
    print(result["folder"], result.get("error") or "; ".join(result["misses"]))
print(f"{len(results) - len(failed)} of {len(results)} designs passed.")
sys.exit(bool(failed))
