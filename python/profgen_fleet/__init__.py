"""`profgen-fleet`: turns a fleet's counters files and recordings into a profile for each build.

Python only schedules and moves files, and the `profgen` executable does all the counting. The command and its JSON are
supported; these modules are no interface.

    inputs ─batches─► parts ─a tree for each build─► its sum ─with its binary─► its profile

| Module       | Job                                                                       |
|--------------|---------------------------------------------------------------------------|
| `cli`        | Options, messages and exit codes                                          |
| `job`        | The order of the stages; start reading there                              |
| `inputs`     | Chooses the inputs of the period, and cuts them into batches              |
| `batch`      | Adds up a batch into a part                                               |
| `parts`      | The sums that are kept for later runs, and which of them can be used      |
| `identities` | What each file in the stores of binaries is                               |
| `binaries`   | The files of each build, from the stores or from debuginfod               |
| `companions` | The files of a build's split DWARF, and that of `dwz`                     |
| `profiles`   | Adds up a build's parts, converts them, and writes the profile            |
| `release`    | Carries profiles over to the next release, and merges them                |
| `receipts`   | What each output was made from, and what was written to it                |
| `records`    | JSON with a checksum, of which the state is made                          |
| `cluster`    | Dask: starts or joins a cluster, and runs tasks on it                     |
| `resources`  | The processors and the memory that the control groups allow               |
| `summary`    | What a run did, and its problems                                          |
| `store`      | Files in a folder or a bucket, by way of fsspec                           |
| `retries`    | Which failures of a store pass, and how long to wait for that             |
| `executable` | Runs `profgen`                                                            |
"""
