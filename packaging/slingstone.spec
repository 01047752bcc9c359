# For RHEL and SLES. Binary modules are built only when asked:
#
#   --with kmod                  for the running kernel, against cray-kfabric
#   --define 'kernel_release R'  for that kernel instead
#   --define 'kdir DIR'          if its headers are not in /lib/modules/R/build
#   --define 'kfabric_dir DIR'   if kfabric cannot be found
#   --with soft                  kfi_soft too, as the core if there is no other
#   --without tools              only what concerns the modules
%bcond_with kmod
%bcond_with soft
%bcond_without tools

%{!?kernel_release:%global kernel_release %(uname -r)}
%{!?kdir:%global kdir /lib/modules/%{kernel_release}/build}
%global module_dir /lib/modules/%{kernel_release}/extra/slingstone
%global module_make make %{?_smp_mflags} KDIR=%{kdir} %{?kfabric_dir:KFABRIC_DIR=%{kfabric_dir}} %{?with_soft:KFI_SOFT=y}
%global kfabric cray-kfabric-dkms or kmod-cray-kfabric or cray-kfabric-kmp
%global helpers /usr/lib/slingstone
%global systemd_dir /usr/lib/systemd
%global reload_systemd [ ! -d /run/systemd/system ] || systemctl daemon-reload || :
%if %{without tools}
%global debug_package %{nil}
%endif

Name:           slingstone
Version:        0.1.0
Release:        1%{?dist}
Summary:        NVMe target, and tools for NFS over Slingshot
License:        GPL-2.0-only OR BSD-2-Clause
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc make
%if %{with tools}
# Ceph volumes, IAA and the agent are built if their libraries are there.
BuildRequires:  meson >= 0.61
BuildRequires:  pkgconfig(json-c) pkgconfig(libisal) pkgconfig(liburing) pkgconfig(uuid)
BuildRequires:  pkgconfig(libcrypto) pkgconfig(libfabric) pkgconfig(librdmacm)
%endif
Recommends:     libfabric

%description
The slingstone program serves volumes over NVMe/TCP, NVMe/RDMA and libfabric,
and checks and watches NFS over kfabric. Its service is not enabled.

%package libs
Summary:        Asynchronous block I/O on NVMe targets
Recommends:     libfabric

%description libs
An initiator for NVMe/TCP and for Slingstone's rings, which runs inside a job.

%package devel
Summary:        Development files for libslingstone
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
The header and the pkg-config file of libslingstone.

%package nfs
Summary:        What Slingstone's modules need at boot
BuildArch:      noarch
# Without the modules, the aliases would only keep the in-tree rpcrdma out.
Requires:       %{name}-modules

%description nfs
modprobe aliases, systemd drop-ins and a dracut module for NFS over kfabric.

%package dkms
Summary:        NFS over HPE Slingshot, as DKMS source
BuildArch:      noarch
Provides:       %{name}-modules
Requires:       dkms diffutils gcc make
Requires:       %{name}-nfs = %{version}-%{release}
Requires(post): %{name}-nfs
Conflicts:      %{name}-kmod

%description dkms
Carries the stock NFS client and server over kfabric. The modules are built
against the site's cray-kfabric, and again whenever that changes.

%package soft-dkms
Summary:        Software kfabric provider for trials, as DKMS source
BuildArch:      noarch
Requires:       %{name}-dkms = %{version}-%{release}

%description soft-dkms
kfi_soft carries kfabric over TCP, so that Slingstone can be tried with no
Slingshot NIC. Its port is unauthenticated: do not use it in production.

%if %{with kmod}
%package kmod-%{kernel_release}
Summary:        NFS over HPE Slingshot, for Linux %{kernel_release}
Provides:       %{name}-modules %{name}-kmod
Requires:       %{name}-nfs >= %{version}
Requires:       (%{kfabric}%{?with_soft: or %{name}-soft-kmod-%{kernel_release}})
%if 0%{?rhel}
Requires:       kernel-uname-r = %{kernel_release}
%endif

%description kmod-%{kernel_release}
Carries the stock NFS client and server over kfabric. These modules fit one
kernel, and the kfabric that they were built against.

%if %{with soft}
%package soft-kmod-%{kernel_release}
Summary:        Software kfabric provider for trials, for Linux %{kernel_release}
Requires:       %{name}-kmod-%{kernel_release} = %{version}-%{release}

%description soft-kmod-%{kernel_release}
kfi_soft carries kfabric over TCP, so that Slingstone can be tried with no
Slingshot NIC. Its port is unauthenticated: do not use it in production.
%endif
%endif

%prep
%setup -q

%build
%if %{with tools}
CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}" meson setup build --buildtype=plain \
    --prefix=%{_prefix} --libdir=%{_libdir} --mandir=%{_mandir}
ninja -C build %{?_smp_mflags}
%endif
%if %{with kmod}
%{module_make} install-modules DESTDIR=staged
%endif

%install
%if %{with tools}
DESTDIR=%{buildroot} meson install -C build --no-rebuild
%endif
%if %{with kmod}
install -Dm644 -t %{buildroot}%{module_dir} staged%{module_dir}/*.ko
%endif
tools/stage-modules %{buildroot} boot soft-guard dkms soft-dkms

%if %{with tools}
# An upgrade restarts nothing: that would disconnect every host.
%post
%{reload_systemd}

%preun
if [ "$1" = 0 ]; then
    systemctl --no-reload disable slingstone-target.service || :
    [ ! -d /run/systemd/system ] || systemctl stop slingstone-target.service || :
fi

%postun
%{reload_systemd}

%post libs -p /sbin/ldconfig
%postun libs -p /sbin/ldconfig
%endif

%post nfs
%{reload_systemd}

%preun nfs
[ "$1" != 0 ] || %{helpers}/unload

%postun nfs
%{reload_systemd}

# Last of all, when the version that this one replaces has removed its modules.
%posttrans dkms
%{helpers}/update-modules

%preun dkms
dkms remove -m slingstone -v %{version} --all >/dev/null || :

%triggerin dkms -- cray-kfabric-dkms, cray-kfabric-devel
%{helpers}/update-modules || :

%triggerpostun dkms -- cray-kfabric-dkms, cray-kfabric-devel, %{name}-soft-dkms
%{helpers}/update-modules || :

%posttrans soft-dkms
%{helpers}/update-modules

%preun soft-dkms
dkms remove -m slingstone-soft -v %{version} --all >/dev/null || :
[ "$1" != 0 ] || %{helpers}/unload kfi_soft

%if %{with kmod}
%post kmod-%{kernel_release}
depmod -a %{kernel_release} || :

%postun kmod-%{kernel_release}
[ ! -d /lib/modules/%{kernel_release}/kernel ] || depmod -a %{kernel_release} || :

%if %{with soft}
%post soft-kmod-%{kernel_release}
depmod -a %{kernel_release} || :

%postun soft-kmod-%{kernel_release}
[ ! -d /lib/modules/%{kernel_release}/kernel ] || depmod -a %{kernel_release} || :
%endif
%endif

%if %{with tools}
%files
%license LICENSE
%doc README.md docs
%{_bindir}/slingstone
%{_datadir}/bash-completion/completions/slingstone
%{_mandir}/man[17]/*
%{systemd_dir}/system/slingstone-target.service
/usr/lib/udev/rules.d/61-slingstone.rules

%files libs
%license LICENSE
%{_libdir}/libslingstone.so.*

%files devel
%doc examples/first_block.c
%{_includedir}/slingstone.h
%{_libdir}/libslingstone.so
%{_libdir}/pkgconfig/slingstone.pc
%{_mandir}/man3/*
%endif

%files nfs
%license LICENSE
%dir %{helpers}
%{helpers}/listen
%{helpers}/mount-generator
%{helpers}/settings.sh
%{helpers}/unload
/usr/lib/dracut/modules.d/96slingstone
/usr/lib/modprobe.d/slingstone.conf
%{systemd_dir}/system-generators/slingstone-mounts
%{systemd_dir}/system/cxi_rh@.service.d
%{systemd_dir}/system/nfs-server.service.d

%files dkms
%{helpers}/update-modules
/usr/src/slingstone-%{version}

%files soft-dkms
/usr/lib/modprobe.d/slingstone-soft.conf
/usr/src/slingstone-soft-%{version}

%if %{with kmod}
%files kmod-%{kernel_release}
%dir %{module_dir}
%{module_dir}/*rdma_kfi.ko

%if %{with soft}
%files soft-kmod-%{kernel_release}
/usr/lib/modprobe.d/slingstone-soft.conf
%{module_dir}/kfi_soft.ko
%endif
%endif
