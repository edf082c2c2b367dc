//! Scripts and variables that come in Secrets.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use hpcq_protocol::launch::*;
use hpcq_protocol::payload::Kind;
use hpcq_types::bytes;

use crate::pod::*;

/// As the kubelet does. Returns the Secrets' names.
pub fn mount(pod: &Pod, kind: Kind, content: &[u8]) -> Vec<String> {
    fs::create_dir_all(pod.path(PAYLOAD_DIRECTORY)).unwrap();
    let pieces = kind.pack(content, "salt");
    pieces.iter().for_each(|piece| fs::write(pod.path(PAYLOAD_DIRECTORY).join(&piece.name), &piece.data).unwrap());
    pieces.into_iter().map(|piece| piece.name).collect()
}

/// It does not compress.
fn noise(length: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next).map(|state| ((state >> 56) as u8).max(1)).take(length).collect()
}

#[test]
fn a_script_of_4_mib_its_variables_arguments_and_paths_keep_their_bytes() {
    let start = b"#!/bin/sh\necho caf\xe9 \"$FROM $SET $1\"; pwd; cp \"$0\" copy; exit\n";
    let script = [&start[..], &noise((4 << 20) - start.len())].concat();
    let [mut pod] = pods(&launch(1), "");
    let directory = pod.path("/home").join(OsStr::from_bytes(b"d\xe9"));
    fs::create_dir(&directory).unwrap();
    pod.change(|launch| {
        launch.payload = Payload {
            script: mount(&pod, Kind::Script, &script),
            exported: mount(&pod, Kind::Variables, b"FROM=\xff=\0SET=exported\0"),
            assigned: mount(&pod, Kind::Variables, b"SET=\xfe\0"),
        };
        assert_eq!(launch.payload.script.len(), 5);
        launch.submitter = Some(Submitter { directory: Some(bytes::os_to_text(&directory)), ..Submitter::default() });
        (launch.arguments, launch.streams.output) = (vec![bytes::to_text(b"\xfd")], Some(bytes::to_text(b"\xfc-%j")));
        launch.volumes = vec![launch.user.home.clone()];
    });

    pod.start();

    assert_eq!(pod.finish(), Report::default());
    let output = fs::read(directory.join(OsStr::from_bytes(b"\xfc-7"))).unwrap();
    assert_eq!(output, [b"caf\xe9 \xff= \xfe \xfd\n", directory.as_os_str().as_bytes(), b"\n"].concat());
    assert!(fs::read(directory.join("copy")).unwrap() == script);
}

#[test]
fn a_missing_changed_or_oversized_secret_fails_the_job_on_all_nodes_before_anything_runs() {
    type Damage = fn(&Pod, &mut Payload);
    let remove: Damage = |pod, it| fs::remove_file(pod.path(PAYLOAD_DIRECTORY).join(&it.exported[0])).unwrap();
    let replace: Damage = |pod, it| {
        let other = Kind::Script.pack(b"echo ran hunter2", "salt").remove(0);
        fs::write(pod.path(PAYLOAD_DIRECTORY).join(&it.script[0]), other.data).unwrap();
    };
    let inflate: Damage = |pod, it| it.script.extend(mount(pod, Kind::Script, &vec![b'\n'; 4 << 20]));
    for (damage, cause) in [
        (remove, "which holds the job's variables, is missing"),
        (replace, "which holds the job's script, is damaged (its data is not what its name says)"),
        (inflate, "is damaged (it holds more than"),
    ] {
        let mut pods: [Pod; 2] = pods(&launch(2), "");
        pods[0].change(|launch| {
            launch.payload.script = mount(&pods[0], Kind::Script, b"echo ran");
            launch.payload.exported = mount(&pods[0], Kind::Variables, b"KEY=hunter2\0");
            damage(&pods[0], &mut launch.payload);
        });
        pods[1].control(Control::default());
        pods.iter_mut().for_each(Pod::start);

        let report = finish(&mut pods);

        assert!(report.exit_code == 1 && report.first_failure.unwrap().last_lines.contains(cause), "{}", pods[0].log());
        assert!(!pods[0].log().contains("ran") && !pods[0].log().contains("hunter2"));
    }
}

#[test]
fn a_name_depends_on_the_salt_as_well_as_the_content() {
    let name = |salt| Kind::Variables.pack(b"PIN=1234\0", salt).remove(0).name;
    assert!(name("one") == name("one") && name("one") != name("other"));
}
