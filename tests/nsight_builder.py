"""Writes a small export of Nsight Systems, with only the columns that Paceline reads."""

import contextlib
import sqlite3

MS = 1_000_000
SECRET = "Zq9MadeUpSecret"
ON_DEVICE = "start INT, end INT, globalPid INT, correlationId INT, deviceId INT, streamId INT"
TABLES = {
    "StringIds": "id INTEGER PRIMARY KEY, value TEXT",
    "META_DATA_CAPTURE": "name TEXT, value TEXT",
    "TARGET_INFO_SYSTEM_ENV": "name TEXT, value TEXT",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{ON_DEVICE}, shortName INT",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{ON_DEVICE}, copyKind INT, srcKind INT, dstKind INT, bytes INT",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start INT, end INT, globalTid INT, correlationId INT, nameId INT",
    "NVTX_EVENTS": "start INT, end INT, globalTid INT, text TEXT",
}


def write_export(path, steps=6, mark="iteration {}", mark_ms=100, options=("--nproc_per_node=2",)):
    """Two ranks. A step of 100 ms waits 60 ms for data, computes for 30 and all-reduces for 10, of which 2 overlap."""
    rows = {table: [] for table in TABLES}
    rows["StringIds"] = [(1, "gemm"), (2, "ncclDevKernel_AllReduce_Sum_f32_RING_LL"), (3, "cudaLaunchKernel_v7000")]
    arguments = enumerate((*options, "train.py", f"--key={SECRET}"))
    rows["META_DATA_CAPTURE"] = [
        ("PROCESS_0:COMMAND", "torchrun"),
        *((f"PROCESS_0:ARGUMENT_{index}", word) for index, word in arguments),
    ]
    rows["TARGET_INFO_SYSTEM_ENV"] = [("Hostname", "node-a"), ("DeviceEnvironment", f"NCCL_DEBUG={SECRET}")]
    for step in range(steps):
        for device, pid in enumerate((501, 500)):
            start, process = step * 100 * MS, (1 << 48) | (pid << 24)
            rows["NVTX_EVENTS"] += [
                (start, start + mark_ms * MS, process | pid, mark.format(step)),
                (start, start + 60 * MS, process | pid, "data_loading"),
                (start, None, process | pid, "a mark"),
            ]
            rows["CUPTI_ACTIVITY_KIND_MEMCPY"].append((start, start + 9, process, 0, device, 7, 1, 0, 2, 64))
            for name, begin, end in ((1, 60, 90), (2, 88, 98)):
                link, launch = 2 * step + name, start + 60 * MS + name * 10
                rows["CUPTI_ACTIVITY_KIND_RUNTIME"].append((launch, launch + 5, process | pid, link, 3))
                kernel = (start + begin * MS, start + end * MS, process, link, device, name, name)
                rows["CUPTI_ACTIVITY_KIND_KERNEL"].append(kernel)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA page_size = 512; PRAGMA synchronous = OFF")
        for table, columns in TABLES.items():
            database.execute(f"CREATE TABLE {table} ({columns})")
        for table, values in rows.items():
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values[0]))})", values)
        database.commit()
    return path
