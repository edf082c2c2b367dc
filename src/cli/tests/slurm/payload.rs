//! Scripts and variables as bytes, and in Secrets.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use hpcq_api::Validate;
use hpcq_types::bytes;
use kube::ResourceExt;

use crate::manifest::Manifest;
use crate::{HPCQ, Ran, command, run};

fn convert(script: &[u8]) -> Ran {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("job.sh"), script).unwrap();
    run(&mut command(HPCQ, scratch.path(), &["convert", "job.sh"]), b"")
}

#[test]
fn no_variable_is_printed_in_clear_even_with_verbose() {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("file"), "FILED=hunter3\0").unwrap();
    let words = ["convert", "-v", "--export=ALL,SET=hunter2", "--export-file=file", "--wrap=true"];

    let ran = run(command(HPCQ, scratch.path(), &words).env("KEY", "hunter1"), b"");

    assert!(ran.errors.contains(": ALL,SET=...") && !format!("{ran:?}").contains("hunter"), "{ran:?}");
    let Manifest { secrets, exported, assigned, .. } = Manifest::read(&ran.output);
    assert_eq!(
        (&*exported, &*assigned),
        (&b"KEY=hunter1\0"[..], &b"FILED=hunter3\0SET=hunter2\0SLURM_EXPORT_ENV=ALL,SET=hunter2\0"[..])
    );
    for secret in secrets {
        assert_eq!((secret.immutable, &*secret.labels()["hpcq.io/payload"]), (Some(true), "true"));
        assert_eq!(secret.annotations()["hpcq.io/bytes"], secret.data.as_ref().unwrap()["data"].0.len().to_string());
    }
}

#[test]
fn a_script_in_latin_1_keeps_its_bytes_and_one_in_utf_16_is_read() {
    // The last two bytes would be a no-break space in UTF-8.
    let latin = b"#!/bin/sh\n#SBATCH -n 2 -o r\xe9sultat # \xe9t\xe9\necho \xe9 \xc2\xa0\n";
    let Manifest { job, script, .. } = Manifest::read(&convert(latin).output);
    assert_eq!((&*script, job.spec.tasks), (&latin[..], Some(2)));
    assert_eq!(bytes::from_text(&job.spec.output.unwrap()), b"r\xe9sultat");

    let text = "#!/bin/sh\n#SBATCH -n 2\necho \u{e9}\n";
    let wide: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Manifest::read(&convert(&wide).output).job.spec.script.as_deref(), Some(text));
}

#[test]
fn a_command_line_a_variable_and_a_directory_need_not_be_utf_8() {
    let scratch = tempfile::tempdir().unwrap();
    let odd = OsStr::from_bytes(b"caf\xe9");
    let directory = scratch.path().canonicalize().unwrap().join(odd);
    fs::create_dir(&directory).unwrap();
    fs::write(directory.join(odd), "#!/bin/sh\n").unwrap();

    let wrapped = run(command(HPCQ, &directory, &["convert", "--wrap"]).arg(odd).env(odd, odd), b"");
    let named = run(command(HPCQ, &directory, &["convert"]).args([odd, odd]), b"");

    let Manifest { script, exported, .. } = Manifest::read(&wrapped.output);
    assert_eq!((&*script, &*exported), (&b"#!/bin/sh\ncaf\xe9\n"[..], &b"caf\xe9=caf\xe9\0"[..]));
    let spec = Manifest::read(&named.output).job.spec;
    assert_eq!(bytes::to_os(&spec.arguments.unwrap()[0]), odd);
    assert_eq!(bytes::to_path(spec.submitter.unwrap().directory.unwrap()), directory);
}

#[test]
fn a_script_may_have_4_mib_and_no_more() {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    let noise = std::iter::successors(Some(1), next).map(|state| ((state >> 56) as u8).max(b' '));
    let mut script: Vec<_> = b"#!/bin/sh\nexit\n".iter().copied().chain(noise).take(4 << 20).collect();

    let manifest = Manifest::read(&convert(&script).output);
    script.push(b'x');
    let refused = convert(&script);

    assert!(manifest.script == script[..4 << 20] && manifest.job.validate().is_ok());
    assert!(manifest.secrets.iter().all(|secret| secret.data.as_ref().unwrap()["data"].0.len() <= 1 << 20));
    assert!(refused.code == 1 && refused.errors.contains("a script may have 4 MiB"), "{}", refused.errors);
}
