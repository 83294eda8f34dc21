// Generated code registers its descriptors before main(), which would be most of this
// program's start-up. protobuf registers a file anyway when one of its descriptors is
// first asked for, so in the static binary the linker sends those early calls here.
void SkipEarlyRegistration(void* runner, const void* table) asm(
    "__wrap__ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE");

void SkipEarlyRegistration(void* /*runner*/, const void* /*table*/) {}
