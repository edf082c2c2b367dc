//! Images in files. `images/record` makes them.

use std::fs;

use hpcq_protocol::container::{Container, Root};

use crate::node::{Node, outcome, text};

fn image(name: &str) -> Container {
    let path = format!("{}/tests/image/images/{name}", env!("CARGO_MANIFEST_DIR"));
    Container { image_file: Some(path), ..Container::default() }
}

#[test]
fn squashfs_of_every_compression_and_sif_unpack_whole() {
    let Some(node) = Node::new() else { return };
    for name in ["gzip.sqsh", "lz4.sqsh", "lzo.sqsh", "xz.sqsh", "zstd.sqsh", "apptainer.sif"] {
        let found = node.run(0, image(name), "grep -c '^line$' /data/long; stat -c %h /data/again");
        assert_eq!(found.as_deref(), Ok("60000\n2"), "{name}");
    }
}

#[test]
fn an_images_variables_win_unless_they_are_kept_or_choose_gpus() {
    let Some(node) = Node::new() else { return };
    let home = text(node.path("home"));
    for (name, expected) in
        [("zstd.sqsh", "red flat 1 yes /data".into()), ("apptainer.sif", format!("blue flat 1 yes {home}"))]
    {
        let container = Container { keep_env: vec!["SHAPE".into()], ..image(name) };
        let mut task = node.task(0, container, Root::Pod, "echo $COLOUR $SHAPE $CUDA_VISIBLE_DEVICES $OTHER $PWD");
        task.envs([("COLOUR", "green"), ("SHAPE", "flat"), ("CUDA_VISIBLE_DEVICES", "1"), ("OTHER", "yes")]);
        assert_eq!(outcome(&mut task), Ok(expected));
    }
}

#[test]
fn the_entrypoint_runs_only_when_asked_for() {
    let Some(node) = Node::new() else { return };
    let through = Container { entrypoint: Some(true), ..image("gzip.sqsh") };
    assert_eq!(node.run(0, through, "true").as_deref(), Ok("entered sh -ec true"));
    assert_eq!(node.run(1, image("gzip.sqsh"), "true").as_deref(), Ok(""));
}

#[test]
fn a_file_that_is_missing_cut_short_or_no_image_is_refused_by_name() {
    let Some(node) = Node::new() else { return };
    let whole = |name| fs::read(image(name).image_file.unwrap()).unwrap();
    for (name, content) in [
        ("text", b"hello".to_vec()),
        ("a.sqsh", whole("xz.sqsh")[..300].into()),
        ("a.sif", whole("apptainer.sif")[..300].into()),
    ] {
        fs::write(node.path(name), content).unwrap();
    }
    for (name, cause) in [
        ("none", "cannot open the image"),
        ("text", "neither a SquashFS nor"),
        ("a.sqsh", "cannot unpack"),
        ("a.sif", "cut short"),
    ] {
        let container = Container { image_file: Some(text(node.path(name))), ..Container::default() };
        let error = node.run(0, container, "true").unwrap_err();
        assert!(error.contains(cause) && error.contains(name), "{error}");
    }
}
