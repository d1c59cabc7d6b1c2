"""Pass rates of the newest 100 runs, from one Parquet file a run in a bucket. Usage: BUCKET/PREFIX"""

import os
import sys

import pyarrow
from pyarrow import dataset, fs

pyarrow.set_io_thread_count(64)
bucket = fs.S3FileSystem(
    access_key=os.environ["AWS_ACCESS_KEY_ID"],
    secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
    region=os.environ["AWS_REGION"],
    endpoint_override=os.environ["AWS_ENDPOINT_URL"],
)
files = sorted(bucket.get_file_info(fs.FileSelector(sys.argv[1])), key=lambda file: file.path)[-100:]
parquet = dataset.ParquetFileFormat()
fragments = [parquet.make_fragment(file.path, bucket, file_size=file.size) for file in files]
schema = pyarrow.schema({"run_id": pyarrow.string(), "profile_id": pyarrow.string(), "score": pyarrow.float64()})
rows = dataset.FileSystemDataset(fragments, schema, parquet, bucket).to_table(fragment_readahead=64)
for row in rows.group_by(["run_id", "profile_id"]).aggregate([("score", "mean")]).to_pylist():
    print(*row.values())
