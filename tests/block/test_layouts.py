"""Our NVMe structures and constants, against those in libnvme's headers."""

import re
import subprocess

import pytest

from programs import REPO

PROTO = REPO / "src/proto"
# Ours, libnvme's, and the fields whose names differ, as OURS=THEIRS. Every
# field but padding is compared. One that libnvme lacks is written OURS=.
STRUCTURES = [
    ("nvme_controller_data", "nvme_id_ctrl", ""),
    ("nvme_namespace_data", "nvme_id_ns", "signature= run="),
    ("nvme_error_entry", "nvme_error_log_page",
     "count=error_count queue_id=sqid command_id=cmdid status=status_field"
     " location=parm_error_location block=lba"),
    ("nvme_health_log", "nvme_smart_log",
     "warning=critical_warning spare=avail_spare spare_threshold=spare_thresh"
     " units_read=data_units_read units_written=data_units_written"
     " reads=host_reads writes=host_writes error_entries=num_err_log_entries"),
    ("nvme_firmware_log", "nvme_firmware_slot",
     "active_slot=afi revision=frs"),
    ("nvme_effects_log", "nvme_cmd_effects_log", "admin=acs io=iocs"),
    ("nvme_discovery_entry", "nvmf_disc_log_entry", ""),
    ("nvme_discovery_header", "nvmf_discovery_log",
     "generation=genctr entries=numrec"),
    ("nvme_connect_data", "nvmf_connect_data",
     "host_id=hostid controller_id=cntlid subsystem_nqn=subsysnqn"
     " host_nqn=hostnqn"),
    ("nvme_range", "nvme_dsm_range",
     "attributes=cattr blocks=nlb first_block=slba"),
    ("nvme_copy_range", "nvme_copy_range", "first_block=slba more_blocks=nlb"),
    ("nvme_ana_header", "nvme_ana_log", "changes=chgcnt groups=ngrps"),
    ("nvme_ana_descriptor", "nvme_ana_group_desc",
     "group=grpid namespaces=nnsids changes=chgcnt"),
    ("nvme_reservation_report", "nvme_resv_status",
     "generation=gen type=rtype registrants=regctl persists=ptpls"),
    ("nvme_reported_registrant", "nvme_registered_ctrl_ext",
     "controller_id=cntlid holds=rcsts key=rkey host_id=hostid"),
    ("nvme_reservation_log", "nvme_resv_notification_log",
     "count=lpc type=rnlpt more=nalp"),
]

# Expressions that must have one value, as OURS=THEIRS.
CONSTANTS = """
    NVME_GET_LOG_PAGE=nvme_admin_get_log_page NVME_IDENTIFY=nvme_admin_identify
    NVME_DELETE_SQ=nvme_admin_delete_sq NVME_CREATE_SQ=nvme_admin_create_sq
    NVME_DELETE_CQ=nvme_admin_delete_cq NVME_CREATE_CQ=nvme_admin_create_cq
    NVME_SET_FEATURES=nvme_admin_set_features NVME_ABORT=nvme_admin_abort_cmd
    NVME_GET_FEATURES=nvme_admin_get_features NVME_FABRICS=nvme_admin_fabrics
    NVME_EVENT_REQUEST=nvme_admin_async_event
    NVME_KEEP_ALIVE=nvme_admin_keep_alive
    NVME_FLUSH=nvme_cmd_flush NVME_WRITE=nvme_cmd_write NVME_READ=nvme_cmd_read
    NVME_WRITE_ZEROES=nvme_cmd_write_zeroes NVME_DATASET=nvme_cmd_dsm
    NVME_CONNECT=nvme_fabrics_type_connect
    NVME_PROPERTY_SET=nvme_fabrics_type_property_set
    NVME_PROPERTY_GET=nvme_fabrics_type_property_get

    NVME_AUTH_SEND=nvme_fabrics_type_auth_send
    NVME_AUTH_RECEIVE=nvme_fabrics_type_auth_receive
    NVME_AUTH_REQUIRED=NVME_SCT_CMD_SPECIFIC<<8|NVME_SC_AUTH_REQUIRED
    NVME_SECURE_CHANNEL_REQUIRED=NVMF_TREQ_REQUIRED
    NVME_SECURITY_TLS13=NVMF_TCP_SECTYPE_TLS13
    DIGEST_SHA256=NVME_HMAC_ALG_SHA2_256 DIGEST_SHA384=NVME_HMAC_ALG_SHA2_384
    DIGEST_SHA512=NVME_HMAC_ALG_SHA2_512

    NVME_CAP=NVME_REG_CAP NVME_VS=NVME_REG_VS NVME_CC=NVME_REG_CC
    NVME_CSTS=NVME_REG_CSTS NVME_AQA=NVME_REG_AQA NVME_ASQ=NVME_REG_ASQ
    NVME_ACQ=NVME_REG_ACQ NVME_INTMS=NVME_REG_INTMS NVME_INTMC=NVME_REG_INTMC

    NVME_LOG_ERRORS=NVME_LOG_LID_ERROR NVME_LOG_HEALTH=NVME_LOG_LID_SMART
    NVME_LOG_FIRMWARE=NVME_LOG_LID_FW_SLOT
    NVME_LOG_CHANGED_NAMESPACES=NVME_LOG_LID_CHANGED_NS
    NVME_LOG_EFFECTS=NVME_LOG_LID_CMD_EFFECTS
    NVME_LOG_DISCOVERY=NVME_LOG_LID_DISCOVER
    NVME_FEATURE_WRITE_CACHE=NVME_FEAT_FID_VOLATILE_WC
    NVME_FEATURE_QUEUES=NVME_FEAT_FID_NUM_QUEUES
    NVME_FEATURE_EVENTS=NVME_FEAT_FID_ASYNC_EVENT
    NVME_FEATURE_KEEP_ALIVE=NVME_FEAT_FID_KATO
    NVME_FEATURE_HOST_ID=NVME_FEAT_FID_HOST_ID

    NVME_ONCS_DATASET=NVME_CTRL_ONCS_DSM
    NVME_ONCS_WRITE_ZEROES=NVME_CTRL_ONCS_WRITE_ZEROES
    NVME_CTRATT_TRAFFIC_KEEPS_ALIVE=NVME_CTRL_CTRATT_TBKAS
    NVME_SGLS_KEYED=NVME_CTRL_SGLS_KEYED
    NVME_SGLS_OFFSETS=NVME_CTRL_SGLS_OFFSET
    NVME_SGLS_TRANSPORT=NVME_CTRL_SGLS_TPORT
    NVME_NSFEAT_THIN=NVME_NS_FEAT_THIN
    NVME_NSFEAT_BEST_IO=NVME_NS_FEAT_IO_OPT&-NVME_NS_FEAT_IO_OPT
    NVME_WARNING_SPARE=NVME_SMART_CRIT_SPARE
    NVME_WARNING_DEGRADED=NVME_SMART_CRIT_DEGRADED
    NVME_WARNING_READ_ONLY=NVME_SMART_CRIT_MEDIA
    NVME_EVENTS_NAMESPACE=NVME_CTRL_OAES_NA
    NVME_EVENTS_DISCOVERY=NVME_CTRL_OAES_DL

    NVME_INVALID_NAMESPACE=NVME_SC_INVALID_NS
    NVME_SEQUENCE_ERROR=NVME_SC_CMD_SEQ_ERROR
    NVME_SGL_LENGTH_INVALID=NVME_SC_SGL_INVALID_DATA
    NVME_SGL_OFFSET_INVALID=NVME_SC_SGL_INVALID_OFFSET
    NVME_WRITE_PROTECTED=NVME_SC_NS_WRITE_PROTECTED
    NVME_TRANSIENT_ERROR=NVME_SC_TRAN_TPORT_ERROR
    NVME_LBA_OUT_OF_RANGE=NVME_SC_LBA_RANGE
    NVME_CAPACITY_EXCEEDED=NVME_SC_CAP_EXCEEDED
    NVME_CONNECT_BUSY=NVME_SCT_CMD_SPECIFIC<<8|NVME_SC_CONNECT_CTRL_BUSY
    NVME_CONNECT_BAD_HOST=NVME_SCT_CMD_SPECIFIC<<8|NVME_SC_CONNECT_INVALID_HOST
    NVME_WRITE_FAULT=NVME_SCT_MEDIA<<8|NVME_SC_WRITE_FAULT
    NVME_READ_ERROR=NVME_SCT_MEDIA<<8|NVME_SC_READ_ERROR

    NVME_COMPARE=nvme_cmd_compare NVME_VERIFY=nvme_cmd_verify
    NVME_COPY=nvme_cmd_copy NVME_RESERVATION_REGISTER=nvme_cmd_resv_register
    NVME_RESERVATION_REPORT=nvme_cmd_resv_report
    NVME_RESERVATION_ACQUIRE=nvme_cmd_resv_acquire
    NVME_RESERVATION_RELEASE=nvme_cmd_resv_release
    NVME_LOG_ANA=NVME_LOG_LID_ANA NVME_LOG_RESERVATION=NVME_LOG_LID_RESERVATION
    NVME_FEATURE_NOTICE_MASK=NVME_FEAT_FID_RESV_MASK
    NVME_FEATURE_PERSISTENCE=NVME_FEAT_FID_RESV_PERSIST
    NVME_FEATURE_WRITE_PROTECT=NVME_FEAT_FID_WRITE_PROTECT
    NVME_ONCS_COMPARE=NVME_CTRL_ONCS_COMPARE NVME_ONCS_COPY=NVME_CTRL_ONCS_COPY
    NVME_ONCS_VERIFY=NVME_CTRL_ONCS_VERIFY NVME_EVENTS_ANA=NVME_CTRL_OAES_ANA
    NVME_ONCS_RESERVATIONS=NVME_CTRL_ONCS_RESERVATIONS
    NVME_CMIC_ANA=NVME_CTRL_CMIC_MULTI_ANA_REPORTING
    NVME_ANACAP_FIXED_GROUPS=NVME_CTRL_ANACAP_GRPID_NO_CHG
    NVME_ANA_NON_OPTIMIZED=NVME_ANA_STATE_NONOPTIMIZED
    NVME_ANA_INACCESSIBLE=NVME_ANA_STATE_INACCESSIBLE
    NVME_WRITE_REGISTRANTS_ONLY=NVME_RESERVATION_RTYPE_WERO
    NVME_ACCESS_ALL_REGISTRANTS=NVME_RESERVATION_RTYPE_EAAR
    NVME_PREEMPT_AND_ABORT=NVME_RESERVATION_RACQA_PREEMPT_AND_ABORT
    NVME_PERSISTENCE_ON=NVME_RESERVATION_CPTPL_PERSIST
    NVME_RESERVATION_RELEASED=NVME_RESV_NOTIFY_RNLPT_RESERVATION_RELEASED
    NVME_FUSED_FAILED=NVME_SC_FUSED_FAIL
    NVME_FUSED_MISSING=NVME_SC_FUSED_MISSING
    NVME_ATOMIC_UNIT_EXCEEDED=NVME_SC_AWU_EXCEEDED
    NVME_HOST_ID_FORMAT=NVME_SC_HOSTID_FORMAT
    NVME_RESERVATION_CONFLICT=NVME_SC_RESERVATION_CONFLICT
    NVME_SIZE_LIMIT_EXCEEDED&255=NVME_SC_CMD_SIZE_LIMIT_EXCEEDED
    NVME_COMPARE_FAILED=NVME_SCT_MEDIA<<8|NVME_SC_COMPARE_FAILED
    NVME_PATH_INACCESSIBLE=NVME_SCT_PATH<<8|NVME_SC_ANA_INACCESSIBLE
"""


def pairs(text):
    return [word.split("=") for word in text.split()]


def fields_of(structure):
    """The names of its own members, without those of padding."""
    text = "".join(path.read_text() for path in PROTO.glob("*.h"))
    body = re.search(rf"(?ms)^struct {structure} {{(.*?)^}}", text)[1]
    body = re.sub(r"(?s)/\*.*?\*/|{.*?}|\[.*?\]", "", body)
    return [name for name in re.findall(r"(\w+)\s*[,;]", body)
            if not re.match("unused|reserved", name)]


def layout(structure, fields):
    member = f"((struct {structure} *)0)->"
    return [f"sizeof(struct {structure})",
            *(f"offsetof(struct {structure}, {name})" for name in fields),
            *(f"sizeof({member}{name})" for name in fields)]


def comparisons():
    for ours, theirs, renamed in STRUCTURES:
        names = {name: name for name in fields_of(ours)} | dict(pairs(renamed))
        names = {our: their for our, their in names.items() if their}
        yield from zip(layout(ours, names), layout(theirs, names.values()))
    yield from pairs(CONSTANTS)


def evaluate(folder, headers, expressions):
    """The two sets of headers share names, so each gets its own program."""
    source = "".join([
        *(f"#include <{name}>\n" for name in ("stdio.h", *headers)),
        "int main(void) {\n",
        *(f'printf("%u\\n", (unsigned)({text}));\n' for text in expressions),
        "}\n"])
    subprocess.run(["gcc", "-D_GNU_SOURCE", "-I", PROTO.parent, "-xc", "-",
                    "-o", folder / "print"], input=source, text=True,
                   check=True)
    return subprocess.check_output([folder / "print"], text=True).split()


def differences(folder, compared):
    ours, theirs = zip(*compared)
    headers = [f"proto/{path.name}" for path in sorted(PROTO.glob("*.h"))]
    return [row for row in zip(ours, evaluate(folder, headers, ours), theirs,
                               evaluate(folder, ["libnvme.h"], theirs),
                               strict=True)
            if row[1] != row[3]]


def test_layouts_and_constants_are_libnvmes(tmp_path):
    assert not differences(tmp_path, comparisons())


@pytest.mark.parametrize("ours, theirs", [("nsze", "ncap"), ("lbaf", "vs")])
def test_a_misplaced_field_would_be_noticed(tmp_path, ours, theirs):
    assert ours in fields_of("nvme_namespace_data")
    assert differences(tmp_path, zip(layout("nvme_namespace_data", [ours]),
                                     layout("nvme_id_ns", [theirs])))
