"""What orchestrators do to slots: heal, update, drain and scale down."""
