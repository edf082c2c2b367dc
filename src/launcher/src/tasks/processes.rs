//! Finds and signals the pod's processes.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, io, iter};

use rustix::process::{self, Pid, Resource, Signal};

/// How long processes that outlive a job or a step get before KILL. It is enough for a `tee` to finish.
pub const LEFTOVER_GRACE: Duration = Duration::from_millis(500);
const SPARE_OPEN_FILES: usize = 256;

/// Makes orphans the launcher's children even where it is not the first process.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Raises the limit on open files only when it must, because tasks inherit it.
pub fn allow_open_files(count: usize) -> io::Result<()> {
    let count = (count + SPARE_OPEN_FILES) as u64;
    let mut limit = process::getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < count) {
        limit.current = Some(count.min(limit.maximum.unwrap_or(count)));
        process::setrlimit(Resource::Nofile, limit)?;
    }
    Ok(())
}

pub fn signal(pids: &[Pid], signal: Signal) {
    for pid in pids {
        // It fails only for a process that has just ended.
        let _ = process::kill_process(*pid, signal);
    }
}

/// Signals every process in the pod if this is the first, and otherwise all of this one's descendants.
pub fn signal_all(sent: Signal) {
    if process::getpid().is_init() {
        // This is kill(-1), which a fork cannot outrun. Anywhere but in a pod it would hit unrelated processes.
        let _ = process::kill_process_group(Pid::INIT, sent);
        return;
    }
    signal(&descendants(&[process::getpid()], |_| true), sent);
}

/// Parents come before their children. A process that `counts` refuses is left out, with its own descendants.
pub fn descendants(ancestors: &[Pid], counts: impl Fn(&Pid) -> bool) -> Vec<Pid> {
    let next = |generation: &Vec<Pid>| Some(children_of(generation).into_iter().filter(&counts).collect());
    iter::successors(Some(ancestors.to_vec()), next).skip(1).take_while(|pids| !pids.is_empty()).flatten().collect()
}

/// Whether it runs this program, such as `srun`, or a step runner.
pub fn is_launcher(pid: &Pid) -> bool {
    fs::read_link(format!("/proc/{}/exe", pid.as_raw_nonzero())).ok() == env::current_exe().ok()
}

/// The tasks of all steps on this node. `own_tasks` are left out of the search for step runners, because a task looks
/// like one until it has become its program.
pub fn tasks_of_steps(own_tasks: &[Pid]) -> Vec<Pid> {
    let mut runners = children_of(&[process::getpid()]);
    runners.retain(|child| !own_tasks.contains(child) && is_launcher(child));
    children_of(&runners)
}

/// It asks each process, since a pod in which thousands of steps wait has too many to read them all.
pub fn children_of(pids: &[Pid]) -> Vec<Pid> {
    // A sandboxed kernel may lack these lists.
    if !Path::new("/proc/thread-self/children").exists() {
        return parents().into_iter().filter(|(_, parent)| pids.contains(parent)).map(|(child, _)| child).collect();
    }
    let threads = pids.iter().filter_map(|pid| fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero())).ok());
    let lists =
        threads.flatten().flatten().filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| Vec::from_iter(list.split(' ').filter_map(|id| Pid::from_raw(id.parse().ok()?)))).collect()
}

/// Each process, with its parent.
fn parents() -> Vec<(Pid, Pid)> {
    let read = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The program's name comes before the state and the parent, and may itself hold spaces and parentheses.
        let parent = String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some((pid, Pid::from_raw(parent)?))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}
