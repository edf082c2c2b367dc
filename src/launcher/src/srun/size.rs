//! How many nodes, tasks, CPUs and GPUs a step asks for, and how much memory.
//!
//! As in Slurm, a step has its job's count of nodes and of tasks unless it is given others. Those come in variables, so
//! `unset SLURM_NTASKS` takes the second away.

use hpcq_slurm::in_job::gpus_of_gres;
use hpcq_slurm::options::{Error, Nodes, Origin, Setting, Settings, Value};

use crate::environment::job_variables::typed_cpus_per_task;
use crate::job::{Job, Part};
use crate::step::request::{Gpus, Memory, StepRequest, TaskCount};

pub struct Size {
    /// Without its lists of nodes, and what follows from its binding.
    pub request: StepRequest,
    /// None if neither the step nor the job named a count.
    pub cpus_per_task: Option<u32>,
}

pub struct Sizing<'a> {
    pub settings: &'a Settings,
    pub job: &'a Job,
    pub part: &'a Part,
    /// How many of the part's nodes the step may use.
    pub open_nodes: u32,
    /// How many tasks a list of programs or of nodes describes.
    pub implied_tasks: Option<u32>,
    /// How many sockets a node has.
    pub sockets: u32,
}

impl Sizing<'_> {
    pub fn size(&self, warnings: &mut Vec<String>) -> Result<Size, Error> {
        let Self { settings, job, part, .. } = self;
        self.check_tasks_per_gpu()?;
        let own_gpus = self.own_gpus();
        let gpus = own_gpus.or(part.asked.gpus_per_task.map(Gpus::PerTask)).unwrap_or_default();
        let (nodes, tasks) = self.nodes_and_tasks(gpus, warnings)?;

        let cpus_key = settings.last_of(&["cpusPerTask", "cpus-per-gpu"]).map(|setting| setting.option.key);
        let given_cpus = settings.count("cpusPerTask").filter(|_| cpus_key == Some("cpusPerTask"));
        let own_cpus = match settings.count("cpus-per-gpu").filter(|_| given_cpus.is_none()) {
            Some(each) => Some(self.cpus_for_gpus(each, gpus, nodes.1.min(self.open_nodes), tasks)?),
            None => given_cpus,
        };
        let cpus_per_task = own_cpus.or(part.asked.cpus_per_task);
        let fills = given_cpus.is_some() || job.launch.exclusive && typed_cpus_per_task(job, &part.asked).is_some();
        let request = StepRequest {
            nodes,
            tasks: match tasks {
                Some(tasks) => TaskCount::Total(tasks),
                None if fills && !matches!(gpus, Gpus::PerTask(_)) => TaskCount::Filling,
                None => TaskCount::Planned,
            },
            cpus_per_task: cpus_per_task.unwrap_or(1),
            gpus,
            memory: self.memory(),
            exact: match settings.last_of(&["exact", "exclusive", "whole"]) {
                Some(setting) => setting.option.key != "whole" && setting.is_on(),
                None => own_cpus.is_some(),
            },
            overlap: settings.has("overlap") || settings.has("external-launcher"),
            overcommit: settings.has("overcommit"),
            ..StepRequest::default()
        };
        Ok(Size { request, cpus_per_task })
    }

    fn is_typed(&self, key: &str) -> bool {
        self.settings.get(key).is_some_and(|setting| setting.origin == Origin::CommandLine)
    }

    fn nodes_and_tasks(&self, gpus: Gpus, warnings: &mut Vec<String>) -> Result<((u32, u32), Option<u32>), Error> {
        let Self { settings, job, part, .. } = self;
        let all = part.nodes.len() as u32;
        let (mut fewest, mut most) = match settings.get("nodes") {
            Some(&Setting { value: Value::Nodes(Nodes { least, most }), .. }) => (least as u32, most as u32),
            _ => (all, all),
        };
        // The parts of a heterogeneous job cannot share one set of variables.
        let planned = || job.tasks[part.nodes.clone()].iter().sum();
        let of_part = (job.parts.len() > 1 && part.asked.has_task_count()).then(planned);
        let per_node = settings.count("tasksPerNode").or(part.asked.tasks_per_node.filter(|_| job.parts.len() > 1));
        let used = most.min(self.open_nodes).max(fewest);
        let by_nodes = per_node.map(|each| each.saturating_mul(used));
        let by_gpus = match (gpus, settings.count("ntasks-per-gpu")) {
            (Gpus::PerTask(each @ 1..), _) => settings.count("gpus").map(|total| (total / each).max(1)),
            (Gpus::Total(total), Some(each)) => Some(total.saturating_mul(each)),
            (Gpus::PerNode(gpus), Some(each)) => Some(gpus.saturating_mul(used).saturating_mul(each)),
            (Gpus::Shared, Some(each)) => Some(job.launch.node.gpus.saturating_mul(used).saturating_mul(each)),
            _ => None,
        };
        let tasks = match settings.count("tasks").or(of_part) {
            _ if self.is_typed("nodes") && !self.is_typed("tasks") && per_node.is_some() => by_nodes,
            tasks => tasks.or(by_nodes).or(self.implied_tasks).or(by_gpus.filter(|tasks| *tasks > 0)),
        };
        if let Some(tasks) = tasks.filter(|tasks| *tasks < fewest) {
            if self.is_typed("nodes") {
                warnings.push(format!("can't run {tasks} processes on {fewest} nodes, setting nnodes to {tasks}"));
            }
            (fewest, most) = (tasks, tasks);
        }
        if fewest > all {
            let advice = "a step runs on its job's nodes; give the job more";
            return Err(Error::new(format!("error: Only allocated {all} nodes asked for {fewest}"), advice));
        }
        if let Some((each, tasks)) = per_node.zip(tasks).filter(|_| self.is_typed("tasksPerNode") && tasks > by_nodes) {
            warnings.push(format!(
                "can't honor --ntasks-per-node set to {each} which doesn't match requested tasks {tasks} with the maximum \
                 number of requested nodes {used}. Ignoring --ntasks-per-node.\nadd --nodes={used} to have it obeyed"
            ));
        }
        Ok(((fewest, most), tasks))
    }

    /// What the step itself names. A count for each task goes before the others, since it also binds.
    fn own_gpus(&self) -> Option<Gpus> {
        let Self { settings, part, .. } = self;
        let last = settings.last_of(&["gpus", "gpus-per-node", "gpus-per-socket", "gres"]);
        let of_gres = settings.text("gres").and_then(gpus_of_gres);
        let per_task = settings.count("gpus-per-task").or(part.asked.gpus_per_task).map(Gpus::PerTask);
        match last.map(|setting| setting.option.key) {
            _ if of_gres == Some(0) || settings.count("gpus") == Some(0) => Some(Gpus::PerNode(0)),
            _ if per_task.is_some() => per_task,
            Some("gpus") => settings.count("gpus").map(Gpus::Total),
            Some("gpus-per-socket") => {
                let each = last?.text().rsplit(':').next()?.parse::<u32>().ok()?;
                Some(Gpus::PerNode(each.saturating_mul(self.sockets)))
            }
            Some("gres") if of_gres.is_some() => of_gres.map(Gpus::PerNode),
            _ => settings.count("gpus-per-node").map(Gpus::PerNode),
        }
    }

    fn check_tasks_per_gpu(&self) -> Result<(), Error> {
        let Self { settings, part, .. } = self;
        let rival = match () {
            () if !self.is_typed("ntasks-per-gpu") => return Ok(()),
            () if self.is_typed("tasksPerNode") => "--ntasks-per-node",
            () if self.is_typed("gpus-per-task") => "--gpus-per-task",
            () if part.asked.gpus_per_task.is_some() => "SLURM_TRES_PER_TASK",
            () if settings.has("tasksPerNode") => "SLURM_NTASKS_PER_NODE",
            () => return Ok(()),
        };
        let headline = format!("fatal: {rival} is mutually exclusive with --ntasks-per-gpu and SLURM_NTASKS_PER_GPU");
        Err(Error::new(headline, "count the step's tasks with --ntasks, and bind them with --gpu-bind=single:N"))
    }

    /// `--cpus-per-gpu` as CPUs for each task. A step that names no GPUs counts the job's.
    fn cpus_for_gpus(&self, each: u32, gpus: Gpus, nodes: u32, tasks: Option<u32>) -> Result<u32, Error> {
        let on_a_node = tasks.map_or(self.job.tasks[self.part.nodes.start], |tasks| tasks.div_ceil(nodes.max(1)));
        let (gpus, tasks) = match gpus {
            Gpus::PerTask(gpus) => (gpus, 1),
            Gpus::Total(gpus) => (gpus, tasks.unwrap_or(on_a_node.saturating_mul(nodes))),
            Gpus::PerNode(gpus) => (gpus, on_a_node),
            Gpus::Shared => (self.job.launch.node.gpus, on_a_node),
        };
        match self.job.launch.node.gpus {
            0 if gpus == 0 => Err(Error::new("error: --cpus-per-gpu needs GPUs to count", "use --cpus-per-task")),
            _ => Ok((gpus.saturating_mul(each) / tasks.max(1)).max(1)),
        }
    }

    /// An amount of 0 is all of the job's memory, and holds none of it.
    fn memory(&self) -> Memory {
        let last = self.settings.last_of(&["mem", "mem-per-cpu", "mem-per-gpu"]);
        match last.map(|setting| (setting.option.key, setting.value.as_u64())) {
            Some(("mem", Some(mebibytes @ 1..))) => Memory::PerNode(mebibytes),
            Some(("mem-per-cpu", Some(mebibytes @ 1..))) => Memory::PerCpu(mebibytes),
            Some(("mem-per-gpu", Some(mebibytes @ 1..))) => Memory::PerGpu(mebibytes),
            _ => Memory::Shared,
        }
    }
}
