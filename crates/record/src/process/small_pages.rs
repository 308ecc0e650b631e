//! Keeps huge pages out of the recorder. The allocator touches many and fills none, and clearing them took a third of a
//! short recording's allowance.

/// Until it is dropped. Children inherit the setting, so the program must have been started already.
pub struct SmallPages {
    were_off: bool,
}

impl SmallPages {
    pub fn only() -> Self {
        let were_off = control(libc::PR_GET_THP_DISABLE, 0) != 0;
        if !were_off {
            control(libc::PR_SET_THP_DISABLE, 1);
        }
        Self { were_off }
    }
}

impl Drop for SmallPages {
    fn drop(&mut self) {
        if !self.were_off {
            control(libc::PR_SET_THP_DISABLE, 0);
        }
    }
}

fn control(option: libc::c_int, value: libc::c_ulong) -> libc::c_int {
    let unused: libc::c_ulong = 0;
    // SAFETY: neither option takes an address.
    unsafe { libc::prctl(option, value, unused, unused, unused) }
}
