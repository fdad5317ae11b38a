/* Builds that differ in FRAME_BYTES have the same return address but need different rules. */
void plugin_call(void (*function)(void));

void plugin_call(void (*function)(void))
{
    volatile char frame[FRAME_BYTES];
    frame[FRAME_BYTES - 1] = 0;
    function();
    (void)frame[FRAME_BYTES - 1];
}
