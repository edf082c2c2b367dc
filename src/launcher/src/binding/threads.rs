//! Assigns a node's hardware threads to its tasks.

use hpcq_types::IndexSet;
use hpcq_types::distribution::WithinNode;

use super::request::{Cpu, Request, cores, threads_per_core};

struct Core<'a> {
    threads: &'a [Cpu],
    /// Its socket's index among the job's.
    socket: usize,
    /// How many of its threads are assigned, and to how many tasks.
    taken: usize,
    tasks: usize,
}

struct Assigner<'a> {
    request: &'a Request,
    cores: Vec<Core<'a>>,
    /// Threads for each task.
    width: usize,
    tasks_per_core: usize,
    tasks_on_socket: Vec<u32>,
    next_socket: usize,
}

/// `near` holds the NUMA nodes that each task prefers. When the threads run out, they are all given out again.
pub fn assign(cpus: &[Cpu], request: &Request, near: &[IndexSet]) -> Vec<Vec<Cpu>> {
    let mut assigned = vec![Vec::new(); request.tasks];
    if cpus.is_empty() {
        return assigned;
    }
    let mut assigner = Assigner::new(cpus, request);
    // Tasks that fit beside their GPUs go first, so that one that must go elsewhere displaces none of them.
    for must_be_near in [true, false] {
        for (own, near) in assigned.iter_mut().zip(near).filter(|(own, _)| own.is_empty()) {
            if !must_be_near || assigner.free_threads(|core| near.contains(core.threads[0].numa_node)) >= assigner.width
            {
                *own = assigner.next_task(near);
            }
        }
    }
    assigned
}

impl<'a> Assigner<'a> {
    fn new(cpus: &'a [Cpu], request: &'a Request) -> Self {
        let sockets = IndexSet::from_iter(cpus.iter().map(|cpu| cpu.socket));
        let socket = |cpu: &Cpu| sockets.count_below(cpu.socket) as usize;
        let cores: Vec<_> =
            cores(cpus).map(|threads| Core { threads, socket: socket(&threads[0]), taken: 0, tasks: 0 }).collect();
        let width = request.cpus_per_task.clamp(1, cpus.len());
        let fewest = (request.tasks * width.div_ceil(threads_per_core(cpus))).div_ceil(cores.len());
        let tasks_per_core = match request.distribution.cores {
            Some(WithinNode::FullCyclic) => usize::MAX,
            _ => request.tasks_per_core.map_or(fewest, |tasks| tasks as usize).max(1),
        };
        Self { request, cores, width, tasks_per_core, tasks_on_socket: vec![0; sockets.len() as usize], next_socket: 0 }
    }

    fn free_threads(&self, counts: impl Fn(&Core<'_>) -> bool) -> usize {
        let open = self.cores.iter().filter(|core| core.tasks < self.tasks_per_core && counts(core));
        open.map(|core| core.threads.len() - core.taken).sum()
    }

    fn next_task(&mut self, near: &IndexSet) -> Vec<Cpu> {
        if self.cores.iter().map(|core| core.threads.len() - core.taken).sum::<usize>() < self.width {
            self.cores.iter_mut().for_each(|core| (core.taken, core.tasks) = (0, 0));
            self.tasks_on_socket.fill(0);
        }
        let over_sockets = self.request.distribution.sockets.unwrap_or(WithinNode::Cyclic);
        let sockets = self.tasks_on_socket.len();
        let too_small =
            |socket| over_sockets == WithinNode::Cyclic && self.free_threads(|core| core.socket == socket) < self.width;
        let too_small: Vec<_> = (0..sockets).map(too_small).collect();
        let (mut own, mut own_cores) = (Vec::new(), Vec::new());
        while own.len() < self.width
            && let Some(index) = self.best_core(near, &too_small, &own_cores)
        {
            let core = &mut self.cores[index];
            own.push(core.threads[core.taken]);
            core.taken += 1;
            if !own_cores.contains(&index) {
                own_cores.push(index);
                core.tasks += 1;
            }
            self.next_socket = core.socket + usize::from(over_sockets == WithinNode::FullCyclic);
        }
        if let Some(first) = own_cores.first().map(|index| self.cores[*index].socket) {
            self.tasks_on_socket[first] += 1;
            match over_sockets {
                WithinNode::Block => self.next_socket = 0,
                WithinNode::Cyclic => self.next_socket = first + 1,
                WithinNode::FullCyclic => {}
            }
        }
        own
    }

    /// The core for a task's next thread. The key lists what counts against a core, the gravest first.
    fn best_core(&self, near: &IndexSet, too_small: &[bool], own_cores: &[usize]) -> Option<usize> {
        let sockets = self.tasks_on_socket.len();
        let free = self.cores.iter().enumerate().filter(|(_, core)| core.taken < core.threads.len());
        let best = free.min_by_key(|(index, core)| {
            let is_own = own_cores.contains(index);
            let turn = match self.request.distribution.cores {
                Some(WithinNode::FullCyclic) => core.taken,
                _ if is_own => 0,
                Some(WithinNode::Cyclic) => 1 + core.tasks,
                Some(WithinNode::Block) | None => 1,
            };
            (
                !is_own && core.tasks >= self.tasks_per_core,
                self.request.tasks_per_socket.is_some_and(|limit| self.tasks_on_socket[core.socket] >= limit),
                !near.contains(core.threads[0].numa_node),
                too_small[core.socket],
                (core.socket + sockets - self.next_socket % sockets) % sockets,
                turn,
            )
        });
        best.map(|(index, _)| index)
    }
}
