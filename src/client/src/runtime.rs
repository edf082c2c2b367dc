//! The runtime of a command that talks to the cluster.

pub fn block_on<Output>(command: impl Future<Output = anyhow::Result<Output>>) -> anyhow::Result<Output> {
    // The scheduler runs on this thread; two more are enough for its watches and writes.
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(command)
}
