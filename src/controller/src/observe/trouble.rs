//! What a kubelet says is wrong with a pod.

/// A kubelet's reason and message for what went wrong with a pod or a container.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("{reason}: {}", crate::text::cut(message, 600))]
pub struct Trouble {
    pub reason: String,
    pub message: String,
}

impl Trouble {
    /// A kubelet that restarts admits its running pods anew, and may turn some away.
    pub fn is_of_admission(&self) -> bool {
        !["DeadlineExceeded", "Evicted"].contains(&self.reason.as_str())
    }

    pub fn is_failed_pull(&self) -> bool {
        ["ErrImagePull", "ImagePullBackOff"].contains(&self.reason.as_str())
    }

    /// Waiting cannot cure it. Of failed pulls, those are the ones that the registry has answered with a no.
    pub fn is_hopeless(&self) -> bool {
        let no_image = [": not found", "manifest unknown", "name unknown"];
        let no_access = ["pull access denied", "access to the resource is denied"];
        let is_refused = self.is_failed_pull() && no_image.iter().chain(&no_access).any(|it| self.message.contains(it));
        is_refused || ["InvalidImageName", "ErrImageNeverPull"].contains(&self.reason.as_str())
    }

    /// The kubelet words its evictions for a pod's own limits so, and those for a full node otherwise.
    pub fn is_disk_limit(&self) -> bool {
        let own_limit = ["exceeds the total limit", "exceeded its local ephemeral storage limit", "exceeds the limit"];
        self.reason == "Evicted" && own_limit.iter().any(|words| self.message.contains(words))
    }
}
