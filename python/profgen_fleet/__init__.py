"""`profgen-fleet`: turns a fleet's counters files and recordings into a profile for each build.

Python only schedules and moves files, and the `profgen` executable does all the counting. The command and its JSON are
supported; these modules are no interface.

    inputs ─batches─► parts ─a tree for each build─► its sum ─with its binary─► its profile

| Module       | Job                                                                          |
|--------------|------------------------------------------------------------------------------|
| `cli`        | Options, messages and exit codes                                             |
| `job`        | The order of the stages; start reading there                                 |
| `inputs`     | Lists the inputs, chooses those of the period, and cuts them into batches    |
| `parts`      | Adds up a batch, and keeps the sums for later runs                           |
| `binaries`   | Knows the build of each file in the stores of binaries, and fetches them     |
| `profiles`   | Adds up a build's parts, converts them, and carries them to the next release |
| `cluster`    | Dask: starts or joins a cluster, and runs tasks on it                        |
| `summary`    | What a run did, and its problems                                             |
| `store`      | Files in a folder or a bucket, by way of fsspec                              |
| `executable` | Runs `profgen`                                                               |
"""
