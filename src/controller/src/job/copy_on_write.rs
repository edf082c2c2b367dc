//! A value that readers share until its owner changes it.

use std::ops::DerefMut;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, derive_more::Deref)]
#[deref(forward)]
pub struct CopyOnWrite<T>(Arc<T>);

impl<T> From<T> for CopyOnWrite<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T: Clone> DerefMut for CopyOnWrite<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_shared_until_a_change_which_it_does_not_see() {
        let mut own = CopyOnWrite::from(1);
        let copy = own.clone();
        assert!(std::ptr::eq(&*own, &*copy));
        *own += 1;
        assert_eq!((*own, *copy), (2, 1));
    }
}
