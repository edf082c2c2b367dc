//! Joins a submitter's list of directories, such as `PATH`, with the image's or the site's.

use super::variables::is_listed;

const WELL_KNOWN: &str = "PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH PKG_CONFIG_PATH \
    CMAKE_PREFIX_PATH PYTHONPATH PERL5LIB R_LIBS CLASSPATH MANPATH INFOPATH MODULEPATH XDG_DATA_DIRS";

/// A name such as `CUDA_PATH` is for one directory, unless its value shows otherwise.
pub fn is_search_path(name: &str, value: &str) -> bool {
    is_listed(WELL_KNOWN, name) || name.ends_with("PATH") && value.contains(":/")
}

/// Keeps the order of both. An entry that only the pod has goes before the first that follows it in the pod's list. So
/// a loaded module stays in front, and the submitter's `/usr/bin` does not hide the image's `/opt/conda/bin`.
pub fn merge(of_submitter: &str, of_pod: &str) -> String {
    let mut merged: Vec<_> = of_submitter.split(':').filter(|_| !of_submitter.is_empty()).collect();
    let mut first_follower = merged.len();
    for entry in of_pod.rsplit(':').filter(|entry| !entry.is_empty()) {
        match merged.iter().position(|other| *other == entry) {
            Some(index) => first_follower = first_follower.min(index),
            None => merged.insert(first_follower, entry),
        }
    }
    merged.join(":")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_lists_keep_their_order() {
        for (of_submitter, of_pod, merged) in [
            ("/apps/py:/usr/bin:/home/bin", "/usr/bin", "/apps/py:/usr/bin:/home/bin"),
            ("/apps/py:/bin:/usr/bin", "/opt/conda:/usr/bin:/bin", "/apps/py:/opt/conda:/bin:/usr/bin"),
            ("/usr/bin:/apps/py", "/a:/b:/usr/bin:/c", "/a:/b:/usr/bin:/apps/py:/c"),
            ("/apps/lib", "/nvidia/lib:/nvidia/lib64", "/apps/lib:/nvidia/lib:/nvidia/lib64"),
            // An empty entry stands for the working directory, or in MANPATH for the system's own.
            (":/apps/man", "/man", ":/apps/man:/man"),
            ("", "/bin", "/bin"),
        ] {
            assert_eq!(merge(of_submitter, of_pod), merged);
        }
    }
}
