//! Building jobs.

use std::sync::Arc;

use hpcq_types::{
    Array, GpuCount, GpuRequest, Gres, HostList, IndexSet, Instant, Job, JobId, Memory, NodeRange, NodeShape, Request,
    Seconds, Strictness, Tasks,
};

use super::minutes;

/// A job of `user-a` that has an image and asks for nothing else.
pub fn job() -> JobBuilder {
    let request = Request { has_image: true, ..Request::default() };
    JobBuilder(Job { user: "user-a".into(), request: Arc::new(request), ..Job::default() }).indexes([0].into())
}

#[derive(Clone)]
pub struct JobBuilder(Job);

/// For a job that was read from a manifest.
impl From<Job> for JobBuilder {
    fn from(job: Job) -> Self {
        Self(job)
    }
}

impl JobBuilder {
    pub(super) fn build(self, id: JobId, submitted: Instant) -> Job {
        let name = if self.0.name.is_empty() { format!("job-{id}").into() } else { self.0.name.clone() };
        let job_name = if self.0.job_name.is_empty() { name.clone() } else { self.0.job_name.clone() };
        Job { id, submitted, name, job_name, ..self.0 }
    }

    /// Changes any field of the job.
    pub fn with(mut self, change: impl FnOnce(&mut Job)) -> Self {
        change(&mut self.0);
        self
    }

    /// Changes any field of its request.
    pub fn asking(self, change: impl FnOnce(&mut Request)) -> Self {
        self.with(|job| change(Arc::make_mut(&mut job.request)))
    }

    pub fn user(self, user: &str) -> Self {
        self.with(|job| job.user = user.into())
    }

    pub fn name(self, name: &str) -> Self {
        self.with(|job| job.name = name.into())
    }

    pub fn job_name(self, name: &str) -> Self {
        self.with(|job| job.job_name = name.into())
    }

    pub fn held(self) -> Self {
        self.with(|job| job.held = true)
    }

    pub fn nice(self, nice: i32) -> Self {
        self.with(|job| job.nice = nice)
    }

    pub fn begin(self, at: Instant) -> Self {
        self.with(|job| job.begin = Some(at))
    }

    fn indexes(self, all: IndexSet) -> Self {
        self.with(|job| job.tasks = Tasks { pending: all.clone(), all, ..Tasks::default() })
    }

    /// As in `0-99%10`.
    pub fn array(self, text: &str) -> Self {
        let array = hpcq_types::array::parse(text).expect("an array");
        self.indexes(array.indexes).with(|job| job.array = Some(Array { throttle: array.throttle }))
    }

    /// As in `afterok:41`.
    pub fn dependency(self, text: impl AsRef<str>) -> Self {
        self.with(|job| job.dependency = Some(text.as_ref().parse().expect("a dependency")))
    }

    /// One name, or several joined by commas.
    pub fn partition(self, list: &str) -> Self {
        self.asking(|request| request.partitions = list.split(',').map(Into::into).collect())
    }

    pub fn qos(self, name: &str) -> Self {
        self.asking(|request| request.qos = Some(name.into()))
    }

    pub fn account(self, name: &str) -> Self {
        self.asking(|request| request.account = Some(name.into()))
    }

    pub fn reservation(self, name: &str) -> Self {
        self.asking(|request| request.reservation = Some(name.into()))
    }

    pub fn time(self, limit: Seconds) -> Self {
        self.asking(|request| request.time = Some(limit))
    }

    pub fn minutes(self, count: u64) -> Self {
        self.time(minutes(count))
    }

    pub fn hours(self, count: u64) -> Self {
        self.minutes(count * 60)
    }

    pub fn time_min(self, limit: Seconds) -> Self {
        self.asking(|request| request.time_min = Some(limit))
    }

    pub fn nodes(self, count: u32) -> Self {
        self.node_range(count, count)
    }

    pub fn node_range(self, min: u32, max: u32) -> Self {
        self.asking(|request| request.nodes = Some(NodeRange { min, max }))
    }

    pub fn tasks(self, count: u32) -> Self {
        self.asking(|request| request.tasks = Some(count))
    }

    pub fn tasks_per_node(self, count: u32) -> Self {
        self.asking(|request| request.tasks_per_node = Some(count))
    }

    /// For each task.
    pub fn cpus(self, count: u32) -> Self {
        self.asking(|request| request.cpus_per_task = Some(count))
    }

    /// For each node.
    pub fn memory(self, bytes: u64) -> Self {
        self.memory_as(Memory::PerNode(bytes))
    }

    pub fn memory_as(self, memory: Memory) -> Self {
        self.asking(|request| request.memory = Some(memory))
    }

    /// For each node.
    pub fn gpus(self, count: u32) -> Self {
        self.gpus_as(GpuCount::PerNode(count))
    }

    pub fn gpus_as(self, count: GpuCount) -> Self {
        self.asking(|request| request.gpus = Some(GpuRequest { count, model: None }))
    }

    /// For each node.
    pub fn licenses(self, list: &str) -> Self {
        self.asking(|request| request.licenses = hpcq_types::licenses::parse(list).expect("a list of licences"))
    }

    pub fn gpus_of(self, count: u32, model: &str) -> Self {
        let gpus = GpuRequest { count: GpuCount::PerNode(count), model: Some(model.into()) };
        self.asking(|request| request.gpus = Some(gpus))
    }

    /// As in `ib&(intel|amd)`.
    pub fn constraint(self, text: &str) -> Self {
        self.asking(|request| request.constraint = Some(text.parse().expect("a constraint")))
    }

    pub fn on(self, nodes: &[&str]) -> Self {
        self.asking(|request| request.required_nodes = HostList::default().with(nodes))
    }

    pub fn not_on(self, nodes: &[&str]) -> Self {
        self.asking(|request| request.excluded_nodes = HostList::default().with(nodes))
    }

    pub fn shape(self, change: impl FnOnce(&mut NodeShape)) -> Self {
        self.asking(|request| change(&mut request.shape))
    }

    /// `NAME` or `NAME:TYPE`, for each node.
    pub fn gres(self, name: &str, count: u64) -> Self {
        let (name, kind) = name.split_once(':').map_or((name, None), |(name, kind)| (name, Some(kind.into())));
        self.asking(|request| request.gres.push(Gres { name: name.into(), kind, count }))
    }

    pub fn aligned(self, strictness: Strictness) -> Self {
        self.asking(|request| request.locality.node = Some(strictness))
    }

    pub fn near(self, strictness: Strictness) -> Self {
        self.asking(|request| request.locality.network = Some(strictness))
    }

    /// Adds a part, which makes the job heterogeneous.
    pub fn beside(self, part: Self) -> Self {
        self.asking(|request| request.components.push(Request::clone(&part.0.request)))
    }

    pub fn exclusive(self) -> Self {
        self.asking(|request| request.exclusive = true)
    }

    pub fn interactive(self) -> Self {
        self.asking(|request| request.interactive = true)
    }

    pub fn requeue(self, requeue: bool) -> Self {
        self.asking(|request| request.requeue = Some(requeue))
    }
}
