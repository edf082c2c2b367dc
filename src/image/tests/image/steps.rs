//! What a container shows, and what its steps and tasks share.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use hpcq_protocol::container::{Bind, Container, Root};

use crate::node::{Node, bind, outcome, text};

/// It prints a line, and runs until it is dropped.
fn running(node: &Node, step: u32, container: Container, script: &str) -> (Child, String) {
    let mut task = node.task(step, container, Root::Pod, &format!("{script}; exec cat"));
    let mut child = task.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (child, line)
}

fn named(node: &Node, name: &str) -> Container {
    Container { name: Some(name.into()), ..node.container() }
}

#[test]
fn a_container_has_the_home_the_volumes_and_its_mounts_and_nothing_else() {
    let Some(node) = Node::new() else { return };
    for name in ["home", "volume", "other"] {
        fs::create_dir_all(node.path(name)).and_then(|()| fs::write(node.path(name).join("file"), name)).unwrap();
    }
    let scratch = Bind { mount_path: "/fast".into(), ..Bind::default() };
    let mounts = vec![bind(node.path("other"), "/in/put", true), bind(node.path("other"), "/out", false), scratch];
    let script =
        "cat file ../volume/file /in/put/file; test ! -e ../other; touch /out/new /fast/new; ! touch /in/put/more";

    assert_eq!(node.run(0, Container { mounts, ..node.container() }, script).as_deref(), Ok("homevolumeother"));

    assert!(node.path("other/new").exists() && !node.path("tree/in").exists());
    let homeless = Container { mount_home: Some(false), working_dir: Some("/made".into()), ..node.container() };
    assert_eq!(node.run(1, homeless, &format!("pwd; ls {}", text(node.path("home")))).as_deref(), Ok("/made"));
    let wrong = Container { mounts: vec![bind("/no/such", "/a", false)], ..node.container() };
    assert!(node.run(2, wrong, "true").unwrap_err().contains("cannot mount /no/such at /a: No such file"));
}

#[test]
fn the_pods_own_root_takes_a_mount_where_nothing_may_be_made() {
    let Some(node) = Node::new() else { return };
    fs::write(node.path("home/file"), "here").unwrap();
    let mounts = vec![bind(node.path("home"), "/usr/share/hpcq-test/a", false)];
    let mut task =
        node.task(0, Container { mounts, ..Container::default() }, Root::Pod, "cat /usr/share/hpcq-test/a/file");

    assert_eq!(outcome(&mut task).as_deref(), Ok("here"));

    assert!(!std::path::Path::new("/usr/share/hpcq-test").exists());
}

#[test]
fn the_user_is_themself_unless_they_ask_to_be_root_who_may_then_give_files_away() {
    let Some(node) = Node::new() else { return };
    let root = Container { remap_root: Some(true), ..node.container() };
    assert_eq!(node.run(0, node.container(), "id -u"), Ok(rustix::process::geteuid().as_raw().to_string()));
    assert_eq!(node.run(1, root, "id -u; touch /etc/a; chown 5:5 /etc/a").as_deref(), Ok("0"));
    assert!(node.run(2, node.container(), "touch /etc/a; chown 5:5 /etc/a").unwrap_err().contains("chown"));
}

#[test]
fn changes_last_only_under_a_name_and_never_reach_the_image() {
    let Some(node) = Node::new() else { return };
    let earlier = |step, name: &str, script| {
        outcome(&mut node.task(
            step,
            Container { name: Some(name.into()), ..Container::default() },
            Root::Earlier,
            script,
        ))
    };

    node.run(0, node.container(), "touch /etc/lost").unwrap();
    node.run(1, named(&node, "a:create"), "test ! -e /etc/lost; echo kept >/etc/kept").unwrap();

    assert_eq!(earlier(2, "a", "cat /etc/kept").as_deref(), Ok("kept"));
    assert!(earlier(3, "b", "true").unwrap_err().contains("this node has no container b"));
    assert!(earlier(4, "a:create", "true").unwrap_err().contains("exists already"));
    assert!(earlier(5, "a:exec", "true").unwrap_err().contains("no container a is running"));
    let read_only = Container { read_only: Some(true), ..named(&node, "a") };
    assert!(node.run(6, read_only, "touch /etc/kept").unwrap_err().contains("Read-only"));
    assert_eq!(fs::read_dir(node.path("tree/etc")).unwrap().count(), 0);
    assert_eq!(fs::read_dir(node.path("shared/containers/containers")).unwrap().count(), 1);
}

#[test]
fn the_tasks_of_a_step_share_their_namespaces_and_other_steps_have_their_own() {
    let Some(node) = Node::new() else { return };
    let script = "echo $(readlink /proc/self/ns/user /proc/self/ns/mnt)";
    let (mut first, namespaces) = running(&node, 0, node.container(), script);

    assert_eq!(node.run(0, node.container(), script).as_ref(), Ok(&namespaces));
    assert_ne!(node.run(1, node.container(), script).unwrap(), namespaces);

    first.wait().unwrap();
}

#[test]
fn a_step_that_joins_a_running_container_sees_its_changes_and_has_its_own_mounts() {
    let Some(node) = Node::new() else { return };
    fs::write(node.path("home/file"), "mounted").unwrap();
    let (mut first, _) = running(&node, 0, named(&node, "a"), "echo 'live ' >/etc/note; echo up");
    let second = Container { mounts: vec![bind(node.path("home"), "/h", false)], ..named(&node, "a:exec") };

    assert_eq!(node.run(1, second, "cat /etc/note /h/file").as_deref(), Ok("live \nmounted"));

    first.wait().unwrap();
}

#[test]
fn the_pods_own_root_stays_read_only_around_a_new_mount_and_tmp_does_not() {
    let Some(node) = Node::new() else { return };
    let mounts = vec![bind(node.path("home"), "/hpcq-test", false)];
    let container = Container { mounts, read_only: Some(true), ..Container::default() };
    let script = "grep -q ' / .* ro,' /proc/mounts; test ! -w /; test ! -w /etc; test -w /tmp; touch /hpcq-test/new";

    node.run(0, container, script).unwrap();

    assert!(node.path("home/new").exists());
}
