import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.ScramCredentialInfo;
import org.apache.kafka.clients.admin.ScramMechanism;
import org.apache.kafka.clients.admin.UserScramCredentialUpsertion;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** Sets a broker up for the user `app`. Its arguments are the broker, the user's password, and ACLs as READ:TOPIC:name. */
public final class Grants {
  private Grants() {}

  public static void main(String[] arguments) throws Exception {
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
      for (ScramMechanism mechanism : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)) {
        var password = new UserScramCredentialUpsertion("app", new ScramCredentialInfo(mechanism, 4096), arguments[1]);
        admin.alterUserScramCredentials(List.of(password)).all().get();
      }
      for (String acl : List.of(arguments).subList(2, arguments.length)) {
        String[] parts = acl.split(":");
        var resource = new ResourcePattern(ResourceType.valueOf(parts[1]), parts[2], PatternType.PREFIXED);
        var entry = new AccessControlEntry("User:app", "*", AclOperation.valueOf(parts[0]), AclPermissionType.ALLOW);
        admin.createAcls(List.of(new AclBinding(resource, entry))).all().get();
        if (resource.resourceType() == ResourceType.TOPIC) {
          admin.createTopics(List.of(new NewTopic(parts[2], 1, (short) 1))).all().get();
        }
      }
    }
  }
}
