# A real tool would send the key to the bank, as its idempotency key.
echo "Payment $RESEAL_CALL_KEY accepted: $(cat)"
