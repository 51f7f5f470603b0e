//! Confines the calling thread, and all that it starts, with Landlock and seccomp.

use std::path::PathBuf;

use anyhow::Result;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// System calls that Landlock does not cover: leaving the process group, other routes to sockets and keys, and changing
/// the mode or owner of a file that cannot be opened.
const DENIED_CALLS: &[i64] = &[
    libc::SYS_setsid,
    libc::SYS_setpgid,
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_fchmodat,
    libc::SYS_fchownat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    FCHMODAT2,
    SETXATTRAT,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];
/// These two calls have the same number on every architecture, but libc does not define them on all.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
/// On x86-64, each call may also be made with this bit set (the x32 ABI), so both numbers are denied.
const X32: i64 = 0x4000_0000;

pub fn restrict_files(read: &[PathBuf], write: &[PathBuf]) -> Result<()> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V3))?
        .set_compatibility(CompatLevel::BestEffort)
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .add_rules(path_beneath_rules(read, AccessFs::from_read(ABI::V3)))?
        .add_rules(path_beneath_rules(write, AccessFs::from_all(ABI::V3)))?
        .restrict_self()?;
    Ok(())
}

pub fn restrict_calls(network: bool) -> Result<()> {
    let family_is_not =
        |family: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let not_internet = SeccompRule::new(vec![family_is_not(libc::AF_INET)?, family_is_not(libc::AF_INET6)?])?;
    // A call with no rules is denied whatever its arguments.
    let sockets = (libc::SYS_socket, Vec::from_iter(network.then_some(not_internet)));
    let denied = DENIED_CALLS.iter().map(|call| (*call, Vec::new())).chain([sockets]);
    let denied = denied.flat_map(|(call, rules)| [(call | X32, rules.clone()), (call, rules)]).collect();
    let (refuse, architecture) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into()?);
    let program: BpfProgram = SeccompFilter::new(denied, SeccompAction::Allow, refuse, architecture)?.try_into()?;
    Ok(seccompiler::apply_filter(&program)?)
}
